// Prints the parser's errors and warnings about a document, or else what it found there.

import { readFile } from "node:fs/promises";

import { AvroSchemaParser } from "@asyncapi/avro-schema-parser";
import { DiagnosticSeverity, Parser } from "@asyncapi/parser";

const text = await readFile(process.argv[2], "utf8");
const avro = AvroSchemaParser();
const { document, diagnostics } = await new Parser({ schemaParsers: [avro] }).parse(text);
const objections = diagnostics.filter(({ severity }) => severity <= DiagnosticSeverity.Warning);

// In version 3, the parser checks only an Avro payload's outline, and leaves its validator uncalled.
for (const [topic, channel] of Object.entries(JSON.parse(text).channels ?? {})) {
  for (const [id, { payload }] of Object.entries(channel.messages ?? {})) {
    if (avro.getMimeTypes().includes(payload?.schemaFormat)) {
      objections.push(...(await avro.validate({ data: payload.schema, path: [topic, id] })));
    }
  }
}

if (document && objections.length === 0) {
  const count = (kind) => `${kind} ${document[kind]().length}`;
  console.log(["channels", "operations", "messages"].map(count).join(", "));
} else {
  for (const { path, message } of objections) {
    console.log(`${path.join("/")}: ${message}`);
  }
  // Node itself ends with 1 when it cannot run this.
  process.exitCode = 3;
}
