"""An agent on the official MCP client. It answers each line of input, as ../README.md says."""

import argparse
import asyncio
import json
import re
import sys
from typing import Any

import httpx2
from mcp import Client
from mcp.client import oauth
from mcp.client.streamable_http import streamable_http_client
from mcp.types import Implementation


async def sign_in(url: str, person: str) -> None:
    """Fills in the provider's pages as a person would: the login, and then the consent."""
    async with httpx2.AsyncClient(follow_redirects=True, trust_env=False) as browser:
        page = await browser.get(url)
        for prompt in ("login", "consent"):
            form = re.search(r'action="([^"]+)"', page.text)
            assert form, page.text
            fields = {"prompt": prompt, "login": person, "password": "any"}
            page = await browser.post(form[1], data=fields)


def credentials(options: argparse.Namespace) -> httpx2.Auth | None:
    if options.token:
        return oauth.BearerAuth(options.token)
    if options.client:
        return oauth.ClientCredentialsAuth(
            options.url,
            issuer=options.issuer,
            client_id=options.client,
            client_secret="test",
            scopes=["refunds:propose"],
        )
    if options.person:
        browsing = set()

        async def open_url(url: str) -> None:
            browsing.add(asyncio.create_task(sign_in(url, options.person)))

        # It learns the scope and the issuer's endpoints from the server's metadata.
        client = oauth.RegisteredClient(issuer=options.issuer, client_id="assistant")
        settings = oauth.ServerSettings(
            client=client, redirect_uri="http://127.0.0.1:0/callback", allow_fixed_redirect_uri=True
        )
        return oauth.BrowserAuth(
            "assistant", server_settings={options.url: settings}, open_url=open_url
        )
    return None


def say(answer: Any) -> None:
    print(json.dumps(answer), flush=True)


async def call(client: Client, request: dict[str, Any]) -> dict[str, Any]:
    try:
        result = await client.call_tool(request["name"], request["arguments"])
    except Exception as error:
        return {"error": repr(error)}
    return result.model_dump(mode="json", by_alias=True)


async def main(options: argparse.Namespace) -> None:
    statuses = []

    async def note(response: httpx2.Response) -> None:
        statuses.append(response.status_code)

    http = httpx2.AsyncClient(
        auth=credentials(options), event_hooks={"response": [note]}, timeout=90, trust_env=False
    )
    transport = streamable_http_client(
        options.url, http_client=http, keep_open_on_network_error=True
    )
    name = Implementation(name=options.name, version="1")
    try:
        async with http, Client(transport, mode=options.mode, client_info=name) as client:
            tools = await client.list_tools()
            say({"revision": client.protocol_version, "tools": [it.name for it in tools.tools]})
            while line := await asyncio.to_thread(sys.stdin.readline):
                say(await asyncio.gather(*(call(client, it) for it in json.loads(line))))
    except Exception as error:
        say({"error": repr(error), "status": statuses[-1:]})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("issuer")
    parser.add_argument("--mode", default="auto", choices=["auto", "legacy"])
    parser.add_argument("--name", default="python-agent", help="what it calls itself")
    parser.add_argument("--client", help="get a token as this client, for itself")
    parser.add_argument("--person", help="get a token by signing in as this person")
    parser.add_argument("--token", help="send this token")
    asyncio.run(main(parser.parse_args()))
