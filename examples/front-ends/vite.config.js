import { defineConfig } from "vite";

// The page and the agent then share an origin, so the server needs no CORS setting.
const server = process.env.AGENT_ORIGIN ?? "http://127.0.0.1:8000";
export default defineConfig({
  server: { proxy: { "/agents": server, "/copilotkit": server, "/api": server } },
  build: { reportCompressedSize: false, chunkSizeWarningLimit: 4000 },
});
