"""The OpenAI SDK as the Python peers use it, with its cap on connections lifted."""

import httpx2
from openai import AsyncOpenAI

http = httpx2.AsyncClient(limits=httpx2.Limits(max_connections=None), timeout=600, trust_env=False)
client = AsyncOpenAI(http_client=http, max_retries=0)
