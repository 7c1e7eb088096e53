"""python sign_in.py URL MAJOR_VERSION PERSON TOOL DIRECTORY

Does with an official Python client what sign-in.mjs does with the TypeScript ones.
"""

import asyncio
import json
import re
import sys
from contextlib import AsyncExitStack
from pathlib import Path
from urllib.parse import parse_qsl, urljoin, urlsplit

import mcp
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared import auth

URL, VERSION, PERSON, TOOL, DIRECTORY = sys.argv[1:]
CALLBACK = "http://127.0.0.1/callback"
if VERSION == "1":
    from httpx import AsyncClient
    from mcp import McpError as MCPError
else:
    from httpx2 import AsyncClient
    from mcp import MCPError


class User:
    """The client's storage, and the person at its browser."""

    tokens = client = answer = None
    sign_ins = 0

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client

    async def browse(self, address):
        self.sign_ins += 1
        async with AsyncClient(cookies={"user": PERSON}, trust_env=False) as browser:
            while not address.startswith(CALLBACK):
                page = await browser.get(address)
                if request := re.search(r'name="request" value="([^"]+)"', page.text):
                    form = {"request": request[1], "choice": "allow"}
                    page = await browser.post(urljoin(address, "consent"), data=form)
                assert "location" in page.headers, page.text
                address = urljoin(address, page.headers["location"])
        self.answer = dict(parse_qsl(urlsplit(address).query))

    async def come_back(self):
        if VERSION == "1":
            return self.answer["code"], self.answer["state"]
        return auth.AuthorizationCodeResult(**self.answer)


async def has_tools(client):
    try:
        return (await client.list_tools(**({} if VERSION == "1" else {"cache_mode": "bypass"}))).tools
    except MCPError as failure:
        assert failure.error.message == "Unknown toolset"
        return False


async def main():
    user = User()
    metadata = auth.OAuthClientMetadata(redirect_uris=[CALLBACK], client_name="Python")
    signing_in = OAuthClientProvider(URL, metadata, user, user.browse, user.come_back)
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        http = await enter(AsyncClient(auth=signing_in, timeout=60, trust_env=False))
        transport = streamable_http_client(URL, http_client=http)
        if VERSION == "1":
            read, write, *_ = await enter(transport)
            client = await enter(mcp.ClientSession(read, write))
            await client.initialize()
        else:
            client = await enter(mcp.Client(transport, mode="auto"))
        tools = [tool.name for tool in (await client.list_tools()).tools]
        result = (await client.call_tool(TOOL, {})).model_dump(mode="json", by_alias=True)
        Path(DIRECTORY).write_text(json.dumps({PERSON: []}))
        while await has_tools(client):
            await asyncio.sleep(0.2)
    return {"tools": tools, "result": result, "signIns": user.sign_ins}


print(json.dumps(asyncio.run(main())))
