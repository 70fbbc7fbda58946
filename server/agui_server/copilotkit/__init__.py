"""The routes of CopilotKit's runtime, so that its pages need no Node server."""
