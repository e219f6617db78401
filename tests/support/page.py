"""The status page in a browser."""

import json

import msgspec
import pytest
from selenium.webdriver import Keys

from tests.support.browser import chromium, emulate
from tests.support.waiting import until

MARKUP = '<img src=x onerror="document.title=1">'
PHONE = 360, 740


class Page:
    def __init__(self, browser):
        self.browser, self.run = browser, browser.execute_script

    def open(self, node):
        node.status()
        self.browser.get(f"http://{node.address}/")
        until(lambda: self.text("#summary"))

    def text(self, selector="body"):
        """What is visible, so not what is folded."""
        return self.run("return document.querySelector(arguments[0])?.innerText ?? ''", selector)

    def shows(self, *texts, selector="body"):
        until(lambda: all(text in self.text(selector) for text in texts))

    def find(self, selector, text=""):
        script = "return [...document.querySelectorAll(arguments[0])].find(e => e.textContent.includes(arguments[1]))"
        return self.run(script, selector, text)

    def cards(self):
        return self.run("return [...document.querySelectorAll('h2')].map(each => each.textContent)")

    def filter(self, words):
        field = self.find("#filter")
        field.send_keys(Keys.CONTROL, "a")
        field.send_keys(Keys.BACKSPACE, words)

    def states(self):
        return self.run("return [...document.querySelectorAll('.state > strong')].map(e => e.textContent)")

    def tiles(self):
        """By title: the figure, and then the notes."""
        script = "return [...document.querySelectorAll('.tile')].map(tile => tile.innerText.split('\\n'))"
        return {title: " ".join(rest).strip() for title, *rest in self.run(script)}

    def select(self, selector, text):
        """Selects the text, which must lie in one text node of an element that fits the selector."""
        script = """
            const [element, text] = arguments, walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT)
            while (!walker.nextNode().data.includes(text));
            const start = walker.currentNode.data.indexOf(text)
            getSelection().setBaseAndExtent(walker.currentNode, start, walker.currentNode, start + text.length)"""
        self.run(script, self.find(selector, text), text)

    def selection(self):
        return self.run("return getSelection().toString()")

    def answer_with(self, view, usage=None):
        """In place of the agent's /devices and /usage."""
        answers = {"devices": msgspec.json.encode(view).decode(), "usage": msgspec.json.encode(usage).decode()}
        self.run(f"window.fetch = async (route) => new Response({json.dumps(answers)}[route])")


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    emulate(browser, *PHONE)
    yield Page(browser)
    browser.get("about:blank")
