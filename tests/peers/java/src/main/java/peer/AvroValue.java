package peer;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import org.apache.avro.Conversions;
import org.apache.avro.Schema;
import org.apache.avro.data.TimeConversions;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.EncoderFactory;

/** Confluent's framing: a zero, the schema's id in four bytes, and one datum. */
final class AvroValue {
    private static final int FRAME = 5;
    private static final GenericData MODEL = new GenericData();

    static {
        MODEL.addLogicalTypeConversion(new Conversions.DecimalConversion());
        MODEL.addLogicalTypeConversion(new Conversions.UUIDConversion());
        MODEL.addLogicalTypeConversion(new TimeConversions.TimestampMicrosConversion());
        MODEL.addLogicalTypeConversion(new TimeConversions.TimestampMillisConversion());
    }

    private AvroValue() {}

    static byte[] encode(int schemaId, GenericRecord record) throws IOException {
        var value = new ByteArrayOutputStream();
        value.write(ByteBuffer.allocate(FRAME).put((byte) 0).putInt(schemaId).array());
        var encoder = EncoderFactory.get().directBinaryEncoder(value, null);
        new GenericDatumWriter<GenericRecord>(record.getSchema(), MODEL).write(record, encoder);
        return value.toByteArray();
    }

    static int schemaId(byte[] value) throws Refusal {
        if (value.length < FRAME || value[0] != 0) {
            throw new Refusal("bad-data", "the value has no schema id");
        }
        return ByteBuffer.wrap(value).getInt(1);
    }

    /** With the writer's schema alone, so that its scales and time units apply. */
    static GenericRecord decode(byte[] value, Schema writer) throws Refusal {
        var decoder = DecoderFactory.get().binaryDecoder(value, FRAME, value.length - FRAME, null);
        try {
            Object datum = new GenericDatumReader<Object>(writer, writer, MODEL).read(null, decoder);
            if (decoder.isEnd() && datum instanceof GenericRecord record) {
                return record;
            }
            throw new Refusal("bad-data", "the value is not one record");
        } catch (IOException | RuntimeException error) {
            throw new Refusal("bad-data", "the datum does not decode");
        }
    }
}
