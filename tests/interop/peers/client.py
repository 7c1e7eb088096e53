"""Runs the job in the first argument with the official Python client, and prints what it saw."""

import asyncio
import json
import sys

import httpx2
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client


def as_sent(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


async def result_of(client, call):
    try:
        return as_sent(await client.call_tool(call["name"], call["arguments"]))
    except MCPError as error:
        return {"error": error.code}


async def run(job):
    headers = {"Authorization": f"Bearer {job.get('key')}"}
    async with httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http:
        if "url" in job:
            server = streamable_http_client(job["url"], http_client=http)
        else:
            server = StdioServerParameters(command=job["command"], args=job["args"])
        async with Client(server, mode="auto" if job["modern"] else "legacy") as client:
            return {
                "revision": client.protocol_version,
                "tools": [as_sent(tool) for tool in (await client.list_tools()).tools],
                "results": [await result_of(client, call) for call in job["calls"]],
            }


print(json.dumps(asyncio.run(run(json.loads(sys.argv[1])))))
