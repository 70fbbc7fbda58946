// Plays the demo's story in Firefox, and prints what it saw. Playwright drives only its own build of Firefox.

import puppeteer from "puppeteer-core";

const [executablePath, url] = process.argv.slice(2);
const browser = await puppeteer.launch({ browser: "firefox", executablePath, timeout: 120_000 });
try {
  const page = await browser.newPage();
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  page.setDefaultTimeout(60_000);
  await page.setViewport({ width: 1280, height: 800 });
  // By polling: the page's policy forbids the script that Puppeteer would otherwise add to it.
  const until = async (selector, text = "") => {
    for (const end = Date.now() + 60_000; Date.now() < end; await new Promise((resolve) => setTimeout(resolve, 100))) {
      const shown = await page.evaluate((it) => document.querySelector(it)?.innerText, selector);
      if (shown?.includes(text)) return shown;
    }
    throw new Error(`${selector} never showed "${text}". ${errors}`);
  };
  const click = async (selector) => {
    await until(selector);
    await page.click(selector);
  };

  await page.goto(url);
  await until("#welcome", "Refund order A1");
  await page.type("#message", "Refund order B2 for $1,000.50\n");
  await until("#pause", "Waiting for an approver");
  await page.select("#person", "demo-manager");
  await until("#inbox-count", "1");
  await click("#view-inbox");
  await click("#inbox li a");
  const amount = "#inbox .field:last-child input";
  await until(amount);
  const proposed = await page.$eval(amount, (input) => (input.select(), input.value));
  await page.type(amount, "199.90");
  await click("#inbox .card .primary");
  await until("#inbox .decision", "ran");
  await page.select("#person", "demo-clerk");
  await click("#view-chat");
  await page.reload();
  console.log(JSON.stringify({ errors, proposed, chat: await until("#entries", "I refunded") }));
} finally {
  await browser.close();
}
