import { defineConfig } from "vite";

// The page and the agent then share an origin, so the server needs no CORS setting.
export default defineConfig({
  server: { proxy: { "/agents": process.env.AGENT_ORIGIN ?? "http://127.0.0.1:8000" } },
});
