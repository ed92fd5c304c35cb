import assert from "node:assert/strict";
import { test } from "node:test";
import { EditHistory } from "#static/history.js";

/** Return a history in which `changes` were applied to `settings`. */
function createHistory(settings, changes) {
  const history = new EditHistory();
  history.recordEdit(settings, changes);
  return history;
}

test("an edit that changes no value is not recorded", () => {
  const history = new EditHistory();
  assert.equal(history.recordEdit({ ignore: ["hair"] }, { ignore: ["hair"] }), false);
  assert.equal(history.isEmpty, true);
});

test("undo and redo change only the edited settings", () => {
  const history = createHistory({ top: 50, modality: null }, { top: 50, modality: "nir" });
  assert.deepEqual(history.peekStep("undo", { top: 10, modality: "nir" }).changes, { modality: null });
  history.commitStep("undo");
  assert.equal(history.peekStep("undo", { top: 10, modality: null }), null);
  assert.deepEqual(history.peekStep("redo", { top: 10, modality: null }).changes, { modality: "nir" });
});

test("a new edit clears the redo stack", () => {
  const history = createHistory({ top: 50 }, { top: 10 });
  history.commitStep("undo");
  history.recordEdit({ top: 50, modality: null }, { modality: "nir" });
  assert.equal(history.peekStep("redo", { top: 50, modality: "nir" }), null);
});

test("undo of a list edit keeps the items that another user added", () => {
  const history = createHistory({ ignore: ["eyes"] }, { ignore: ["hair"] });
  assert.deepEqual(history.peekStep("undo", { ignore: ["hair", "chin"] }).changes, { ignore: ["chin", "eyes"] });
});

test("undo skips an edit that another user has overwritten", () => {
  const history = createHistory({ top: 50 }, { top: 10 });
  history.recordEdit({ landmarks: [[1, 1]] }, { landmarks: [[2, 2]] });
  assert.deepEqual(history.peekStep("undo", { top: 10, landmarks: [[3, 3]] }).changes, { top: 50 });
});
