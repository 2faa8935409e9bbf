import asyncio
from typing import cast

from acp import Agent, run_agent

from midflight_workers.providers.demo.agent import DemoAgent

# The SDK answers "method not found" for the optional methods that the demo leaves out.
asyncio.run(run_agent(cast(Agent, DemoAgent())))
