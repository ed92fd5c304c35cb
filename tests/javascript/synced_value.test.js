import assert from "node:assert/strict";
import { test } from "node:test";
import { SyncedValue } from "#static/synced_value.js";

function createEditedValue(base, value) {
  const syncedValue = new SyncedValue(base);
  syncedValue.value = value;
  return syncedValue;
}

test("isDirty compares by content", () => {
  assert.equal(createEditedValue({ ignore: ["hair"] }, { ignore: ["hair"] }).isDirty, false);
  assert.equal(createEditedValue({ ignore: ["hair"] }, { ignore: [] }).isDirty, true);
});

test("push sends the value with its base, and adopts the merged response", async () => {
  const notes = createEditedValue("base", "local");
  await notes.push(async (value, base) => `${value} from ${base}, merged`);
  assert.equal(notes.value, "local from base, merged");
  assert.equal(notes.isDirty, false);
});

test("push keeps an edit made during the request, based on the sent value", async () => {
  const notes = createEditedValue("", "a");
  const response = Promise.withResolvers();
  const pushPromise = notes.push(() => response.promise);
  notes.value = "ab";
  response.resolve("a\nremote");
  await pushPromise;
  // With the response as the base, the next merge would delete the remote line.
  assert.deepEqual([notes.value, notes.base, notes.isDirty], ["ab", "a", true]);
});

test("push stays dirty if the user reverts the edit during the request", async () => {
  const listed = createEditedValue(false, true);
  await listed.push(async (value) => {
    listed.value = false;
    return value;
  });
  assert.deepEqual([listed.value, listed.isDirty], [false, true]);
});

test("a failed push changes neither the value nor the base", async () => {
  const notes = createEditedValue("base", "local");
  await assert.rejects(
    notes.push(() => Promise.reject(new Error("offline"))),
    /offline/,
  );
  assert.deepEqual([notes.value, notes.base], ["local", "base"]);
});

test("receive replaces a clean value but not a dirty one", () => {
  const cleanNotes = new SyncedValue("base");
  const dirtyNotes = createEditedValue("base", "local");
  cleanNotes.receive("remote");
  dirtyNotes.receive("remote");
  assert.deepEqual([cleanNotes.value, cleanNotes.isDirty], ["remote", false]);
  assert.deepEqual([dirtyNotes.value, dirtyNotes.base], ["local", "base"]);
});
