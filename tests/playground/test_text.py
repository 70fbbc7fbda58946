"""Markdown is drawn as it streams, and nothing else in anyone's text becomes markup."""

import json
import random

import pytest
from playwright.sync_api import expect

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script><b>bold</b>&amp;"
LINK = 'title="https://a.test/" target="_blank" rel="noopener noreferrer"'

RENDERED = {
    "a **b** *c* ***d*** ~~e~~": "<p>a <strong>b</strong> <em>c</em> <em><strong>d</strong></em> <del>e</del></p>",
    "*a **b** c* **d *e* f**": "<p><em>a <strong>b</strong> c</em> <strong>d <em>e</em> f</strong></p>",
    r"snake_case_name, 2 * 3 * 4, \*x\*, **open": "<p>snake_case_name, 2 * 3 * 4, *x*, **open</p>",
    "`*a*` `` b`c ``\nnext": "<p><code>*a*</code> <code>b`c</code><br>next</p>",
    "# One\r\ntext\r\n\r\n---": "<h2>One</h2><p>text</p><hr>",
    "```py\nif a:\n\n    <b>\n```\nafter": "<pre><code>if a:\n\n    &lt;b&gt;</code></pre><p>after</p>",
    "```\n\ta\tb\n```": "<pre><code>\ta\tb</code></pre>",
    "a\n    b\n\n    c *d*\n\t\te": "<p>a<br>b</p><pre><code>c *d*\n\te</code></pre>",
    "- a\n\t- b": "<ul><li><p>a</p><ul><li><p>b</p></li></ul></li></ul>",
    "&lt;&amp;lt; &#8364;&#x41; &no; `&amp;`": "<p>&lt;&amp;lt; €A &amp;no; <code>&amp;amp;</code></p>",
    "```\nunclosed": "<pre><code>unclosed</code></pre>",
    "> a\n> > b": "<blockquote><p>a</p><blockquote><p>b</p></blockquote></blockquote>",
    "3. a\n  - [x] b\n\n4. c": '<ol start="3"><li><p>a</p><ul><li><p>☑ b</p></li></ul></li><li><p>c</p></li></ol>',
    "| a | b |\n|---|--:|\n| x\\|y |": (
        '<table><thead><tr><th data-align="left">a</th><th data-align="right">b</th></tr></thead>'
        '<tbody><tr><td data-align="left">x|y</td><td data-align="right"></td></tr></tbody></table>'
    ),
    "[*a*](https://a.test)": f'<p><a href="https://a.test/" {LINK}><em>a</em></a></p>',
    "(see https://a.test).": f'<p>(see <a href="https://a.test/" {LINK}>https://a.test</a>).</p>',
    "![cat](https://a.test)": f'<p><a href="https://a.test/" {LINK}>Image: cat</a></p>',
    "[a](JavaScript:alert(1))": "<p><span>[a](JavaScript:alert(1))</span></p>",
    "[a](data:text/html,x) [b](//a.test)": "<p><span>[a](data:text/html,x)</span> <span>[b](//a.test)</span></p>",
}

RENDER = """async ([text, step]) => {
    const { Markdown } = await import("./playground/markdown/view.js");
    const markdown = new Markdown();
    for (let end = step; end < text.length; end += step) markdown.update(text.slice(0, end));
    markdown.update(text);
    return markdown.element.innerHTML;
}"""


@pytest.fixture
def render(talk_to):
    page = talk_to("echo").page
    return lambda text, step=None: page.evaluate(RENDER, [text, step or len(text)])


def test_markdown(render):
    assert {text: render(text) for text in RENDERED} == RENDERED


def test_text_that_arrives_in_pieces_is_drawn_like_the_whole(render):
    seeded = random.Random(1)
    for _ in range(100):
        text = "".join(part + seeded.choice(["\n", "\n\n", " "]) for part in seeded.sample(list(RENDERED), 6))
        assert render(text, seeded.choice([1, 2, 9])) == render(text), text


def test_endless_nesting_and_unclosed_marks_are_still_drawn(render):
    for unit in ("> ", "- ", "[", "*a ", "[a](", "`` ` ", "**_a", "|", "](", "http://"):
        assert "end" in render(unit * 20_000 + " end")


def test_markup_in_a_message_and_in_the_reply_is_shown_as_text(talk_to):
    screen = talk_to("echo")
    screen.say(MARKUP)
    expect(screen.log.locator("> *")).to_have_text([MARKUP, MARKUP.replace("&amp;", "&")])
    expect(screen.page.locator("main :is(img, script, b)")).to_have_count(0)


def test_markup_in_arguments_prompts_results_and_the_inspector_is_shown_as_text(talk_to):
    screen = talk_to("tools")
    screen.say(f"store {json.dumps({'text': MARKUP})}")
    expect(screen.cards.locator(".prompt")).to_have_text(f"Store {MARKUP}?")
    expect(screen.field("Text")).to_have_value(MARKUP)
    screen.press("Approve")
    expect(screen.calls.locator(".row")).to_contain_text([MARKUP, MARKUP])
    screen.tab("Request")
    expect(screen.panel).to_contain_text(MARKUP)
    expect(screen.page.locator("main :is(img, script, b)")).to_have_count(0)


def test_a_long_stream_is_followed_to_its_end_and_the_timeline_is_paged(talk_to):
    screen = talk_to("flood")
    screen.say("go")
    expect(screen.reply.locator("p")).to_have_count(1000)
    expect(screen.reply.locator("p").last).to_be_in_viewport()
    expect(screen.panel.locator(".event")).to_have_count(300)
    screen.panel.get_by_role("button", name="Show more").click()
    expect(screen.panel.locator(".event")).to_have_count(600)

    screen.reply.locator("p").first.scroll_into_view_if_needed()
    screen.button("Scroll to the end").click()
    expect(screen.reply.locator("p").last).to_be_in_viewport()
