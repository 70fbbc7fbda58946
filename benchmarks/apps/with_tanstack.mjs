// TanStack AI's chat() on node:http. The last argument is the port.
import { createServer } from 'node:http'
import { Readable } from 'node:stream'
import { pipeline } from 'node:stream/promises'
import { chat, chatParamsFromRequest, toServerSentEventsResponse, toolDefinition } from '@tanstack/ai'
import { createOpenaiChatCompletions } from '@tanstack/ai-openai'
import { z } from 'zod'

const adapter = createOpenaiChatCompletions('gpt-4o', 'mock', { baseURL: process.env.OPENAI_BASE_URL, maxRetries: 0 })
const deploy = toolDefinition({
  name: 'deploy',
  description: 'Deploy a ticket.',
  inputSchema: z.object({ ticket: z.string() }),
  needsApproval: true,
}).server(async ({ ticket }) => `deployed ${ticket}`)

createServer(async (req, res) => {
  const abortController = new AbortController()
  res.on('close', () => res.writableFinished || abortController.abort())
  try {
    const request = new Request('http://127.0.0.1/', { method: 'POST', body: Readable.toWeb(req), duplex: 'half' })
    const { messages, threadId, runId, parentRunId, resume } = await chatParamsFromRequest(request)
    const stream = chat({ adapter, messages, threadId, runId, parentRunId, resume, tools: [deploy], abortController })
    const response = toServerSentEventsResponse(stream, { abortController })
    res.writeHead(response.status, Object.fromEntries(response.headers))
    await pipeline(Readable.fromWeb(response.body), res)
  } catch (error) {
    if (!res.headersSent) res.writeHead(error instanceof Response ? error.status : 500).end()
  }
}).listen({ port: Number(process.argv.at(-1)), host: '127.0.0.1', backlog: 4096 })
