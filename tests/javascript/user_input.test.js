// The handling of typing and clicking that needs no DOM: debouncing, caret mapping and render suspension.

import assert from "node:assert/strict";
import { test } from "node:test";
import { bindSearchInput, mapCaretOffset } from "#static/dom.js";
import { addListener } from "#static/events.js";
import { requestRender, resumeRendering, suspendRendering } from "#static/render_scheduler.js";

function spyOnRender(context) {
  const listener = context.mock.fn();
  addListener("render", listener, { signal: context.signal });
  return listener.mock;
}

test("a search input sends one query, 200 ms after the last keystroke", (context) => {
  context.mock.timers.enable({ apis: ["setTimeout"] });
  const input = {};
  const queries = [];
  bindSearchInput(input, (text) => queries.push(text));
  for (const text of ["a", "ab", "abc "]) {
    input.value = text;
    input.oninput();
    context.mock.timers.tick(199);
  }
  assert.deepEqual(queries, []);
  context.mock.timers.tick(1);
  assert.deepEqual(queries, ["abc"]);
});

// "|" marks the caret.
for (const [condition, oldText, newText] of [
  ["a line is inserted above", "one\ntw|o", "title\none\ntw|o"],
  ["a line above is deleted", "one\ntw|o", "tw|o"],
  ["its line occurs twice", "same\nsa|me", "title\nsame\nsa|me"],
  ["its line is shortened", "one\ntwo thr|ee", "one\ntwo|"],
]) {
  test(`the caret stays in its line when ${condition}`, () => {
    const newOffset = mapCaretOffset(oldText.replace("|", ""), newText.replace("|", ""), oldText.indexOf("|"));
    assert.equal(newOffset, newText.indexOf("|"));
  });
}

test("renders requested during a suspension become one render on resumption", (context) => {
  const renderSpy = spyOnRender(context);
  suspendRendering();
  requestRender();
  requestRender();
  assert.equal(renderSpy.callCount(), 0);
  resumeRendering();
  assert.equal(renderSpy.callCount(), 1);
});

test("a suspension that is never resumed times out", (context) => {
  context.mock.timers.enable({ apis: ["setTimeout"] });
  const renderSpy = spyOnRender(context);
  suspendRendering();
  requestRender();
  context.mock.timers.tick(3000);
  assert.equal(renderSpy.callCount(), 1);
});
