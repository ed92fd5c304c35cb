import assert from "node:assert/strict";
import { beforeEach, test } from "node:test";
import { editSettings, removeProbe, resetWorkspace, toggleShortlisted, workspace } from "#static/state.js";
import { applyStep, canStep } from "#static/undo.js";
import { addSelectedCombination, addSelectedProbe, makeLandmarks, makePhoto } from "./support/fixtures.js";

beforeEach(resetWorkspace);

test("undo reverts edits in reverse order, and redo restores them", () => {
  const probe = addSelectedProbe();
  const stroke = { width: 9, path: [[120, 150]] };
  editSettings(probe, { paint: [stroke] });
  editSettings(probe, { where: ["born>=1980"] });
  assert.deepEqual([applyStep("undo"), applyStep("undo"), applyStep("undo")], [{ where: [] }, { paint: [] }, {}]);
  applyStep("redo");
  assert.deepEqual([probe.settings.value.paint, probe.settings.value.where], [[stroke], []]);
});

test("undo after a removal restores and selects the probe", () => {
  const probe = addSelectedProbe();
  removeProbe(probe);
  assert.equal(canStep("redo"), false);
  applyStep("undo");
  assert.equal(probe.removed.value, false);
  assert.equal(workspace.selectedProbe, probe);
});

test("a combination undoes its parts' edits back to its creation", () => {
  const parts = [addSelectedProbe("a.png"), addSelectedProbe("b.png")];
  editSettings(parts[1], { ignore: ["eyes"] });
  const combination = addSelectedCombination(parts);
  editSettings(combination, { where: ["sex=f"] });
  editSettings(parts[0], { ignore: ["hair"] });
  const targets = [];
  while (canStep("undo")) applyStep("undo", (target) => targets.push(target));
  assert.deepEqual(targets, [parts[0], combination]);
  assert.deepEqual(parts[1].settings.value.ignore, ["eyes"]);
});

test("an edit to one part clears the redo stack of the other", () => {
  const parts = [addSelectedProbe("a.png"), addSelectedProbe("b.png")];
  addSelectedCombination(parts);
  editSettings(parts[0], { ignore: ["hair"] });
  applyStep("undo");
  assert.equal(canStep("redo"), true);
  editSettings(parts[1], { ignore: ["chin"] });
  assert.equal(canStep("redo"), false);
});

test("undo does not move a probe with a shortlist to another face", () => {
  const probe = addSelectedProbe();
  editSettings(probe, { landmarks: makeLandmarks(300) });
  assert.equal(canStep("undo"), true);
  toggleShortlisted(probe, makePhoto(1));
  assert.equal(canStep("undo"), false);
  applyStep("undo");
  assert.deepEqual(probe.settings.value.landmarks, makeLandmarks(300));
});

test("undo changes nothing in a closed case", () => {
  const probe = addSelectedProbe();
  editSettings(probe, { ignore: ["hair"] });
  workspace.storedCase = { status: "closed" };
  assert.equal(canStep("undo"), false);
  applyStep("undo");
  assert.deepEqual(probe.settings.value.ignore, ["hair"]);
});
