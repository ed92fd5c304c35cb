import assert from "node:assert/strict";
import { beforeEach, test } from "node:test";
import {
  editCaseField,
  editSettings,
  purgeErasedPhotos,
  removeProbe,
  resetWorkspace,
  toggleShortlisted,
  workspace,
} from "#static/state.js";
import { addSelectedProbe, makeLandmarks, makePhoto, makeSearchResponse } from "./support/fixtures.js";

beforeEach(resetWorkspace);

test("shortlisting requires a case, but editing a probe does not", () => {
  const probe = addSelectedProbe();
  editSettings(probe, { ignore: ["hair"] });
  assert.equal(workspace.needsCase, false);
  toggleShortlisted(probe, makePhoto(1));
  assert.equal(workspace.needsCase, true);
});

test("unlisting and relisting a subject keeps its note", () => {
  const probe = addSelectedProbe();
  editCaseField(probe.addToShortlist(makePhoto(1)).note, "scar on the chin");
  toggleShortlisted(probe, makePhoto(1));
  assert.deepEqual(probe.listedEntries, []);
  toggleShortlisted(probe, makePhoto(1));
  assert.deepEqual(
    probe.listedEntries.map(({ note }) => note.value),
    ["scar on the chin"],
  );
});

test("a shortlist entry matches a renamed subject by photo, and another photo by subject", () => {
  const probe = addSelectedProbe();
  toggleShortlisted(probe, makePhoto(1, "original"));
  const photos = [makePhoto(1, "renamed"), makePhoto(2, "original"), makePhoto(3, "unrelated")];
  assert.deepEqual(
    photos.map((photo) => probe.isShortlisted(photo)),
    [true, true, false],
  );
});

test("the shortlist of a closed case is not changed", () => {
  const probe = addSelectedProbe();
  workspace.storedCase = { status: "closed" };
  toggleShortlisted(probe, makePhoto(1));
  assert.deepEqual(probe.shortlist, []);
});

test("removing the selected probe selects the last remaining one", () => {
  const [, secondProbe, thirdProbe] = ["a.png", "b.png", "c.png"].map(addSelectedProbe);
  removeProbe(thirdProbe);
  assert.equal(workspace.selectedProbe, secondProbe);
  assert.equal(workspace.activeProbes.length, 2);
});

test("the search key depends on the paint but not on the view", () => {
  const probe = addSelectedProbe();
  const initialKey = probe.searchKey;
  editSettings(probe, { view: { turns: 1, faces: [], placing: null } });
  assert.equal(probe.searchKey, initialKey);
  editSettings(probe, { paint: [{ width: 9, path: [[1, 1]] }] });
  assert.notEqual(probe.searchKey, initialKey);
});

test("the candidate list is dropped once the last landmark has moved to another face", () => {
  const probe = addSelectedProbe();
  probe.candidateList = makeSearchResponse([[makePhoto(1)]]);
  for (let movedCount = 1; movedCount <= 5; movedCount++) {
    assert.notEqual(probe.candidateList, null);
    const landmarks = [...makeLandmarks(300).slice(0, movedCount), ...makeLandmarks().slice(movedCount)];
    editSettings(probe, { landmarks });
  }
  assert.equal(probe.candidateList, null);
});

test("purging photos keeps a rank while its image has another subject", () => {
  const probe = addSelectedProbe();
  probe.candidateList = makeSearchResponse([[makePhoto(1), makePhoto(2)], [makePhoto(3)], [makePhoto(4)]]);
  purgeErasedPhotos([1, 3]);
  const { result, search } = probe.candidateList;
  assert.deepEqual(
    result.candidates.map(({ rank, subject }) => `${rank} ${subject}`),
    ["1 subject-2", "3 subject-4"],
  );
  assert.deepEqual(search.removed, [2]);
});

test("purging a photo redacts only its own unsaved shortlist entry", () => {
  const probe = addSelectedProbe();
  for (const id of [1, 2]) editCaseField(probe.addToShortlist(makePhoto(id)).note, `note ${id}`);
  purgeErasedPhotos([1]);
  const [erasedEntry, otherEntry] = probe.shortlist;
  assert.deepEqual([erasedEntry.subject, erasedEntry.photo, erasedEntry.note.value], [null, null, ""]);
  assert.equal(otherEntry.note.value, "note 2");
});
