// aimock on a free port, with the fixture file named on the command line. Prints its URL.
import { LLMock } from '@copilotkit/aimock'

const mock = new LLMock({ host: '127.0.0.1', port: 0, strict: true })
mock.loadFixtureFile(process.argv[2])
console.log(await mock.start())
