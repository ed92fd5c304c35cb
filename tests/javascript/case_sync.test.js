import assert from "node:assert/strict";
import { afterEach, beforeEach, describe, test } from "node:test";
import {
  createCase,
  hasUnsavedChanges,
  hasWorkAtRisk,
  pollServer,
  refreshCase,
  switchWorkspace,
} from "#static/case_sync.js";
import { addListener } from "#static/events.js";
import { editCaseField, editSettings, removeProbe, toggleShortlisted, workspace } from "#static/state.js";
import { installFakeServer } from "./support/fake_server.js";
import { addSelectedCombination, addSelectedProbe, makePhoto, makeSearchResponse } from "./support/fixtures.js";

let server;

beforeEach((context) => {
  server = installFakeServer(context);
});
afterEach(() => server.waitUntilIdle());

const typeNotes = (text) => editCaseField(workspace.notes, text);

/** Create a case with one stored probe, and return the probe. */
async function createCaseWithProbe() {
  const probe = addSelectedProbe();
  await createCase("C-17");
  await server.waitUntilIdle();
  return probe;
}

describe("autosave", () => {
  test("editing a probe without a case sends no request", async () => {
    editSettings(addSelectedProbe(), { ignore: ["hair"] });
    await server.waitUntilIdle();
    assert.deepEqual(server.requests, []);
    assert.equal(hasWorkAtRisk(), true);
  });

  test("typing notes without a case creates one case and announces it", async (context) => {
    const references = [];
    addListener("case-autocreated", (reference) => references.push(reference), { signal: context.signal });
    for (const text of ["a", "ab", "abc"]) typeNotes(text);
    await server.waitUntilIdle();
    assert.equal(server.getBodies("POST cases").length, 1);
    assert.deepEqual(references, ["default-1"]);
    assert.equal(server.storedCase.notes, "abc");
  });

  test("keystrokes during a request are coalesced into one further request", async () => {
    await createCaseWithProbe();
    const releaseResponse = server.delayResponse("PUT cases/1");
    for (const text of ["a", "ab", "abc", "abcd"]) {
      typeNotes(text);
      await server.waitUntilIdle();
    }
    releaseResponse();
    await server.waitUntilIdle();
    const expectedBodies = [
      { notes: "a", before: "" },
      { notes: "abcd", before: "a" },
    ];
    assert.deepEqual(server.getBodies("PUT cases/1"), expectedBodies);
    assert.equal(workspace.notes.value, "abcd");
    assert.equal(hasUnsavedChanges(), false);
  });

  test("a settings edit sends only the changed keys, with their previous values", async () => {
    editSettings(await createCaseWithProbe(), { ignore: ["hair"] });
    await server.waitUntilIdle();
    const expectedBody = { settings: { ignore: ["hair"] }, before: { ignore: [] } };
    assert.deepEqual(server.getBodies("PUT cases/1/probes/1"), [expectedBody]);
  });

  test("a stroke painted during the probe's upload is saved afterward", async () => {
    const probe = addSelectedProbe();
    const paint = [{ width: 9, path: [[120, 150]] }];
    const releaseResponse = server.delayResponse("POST cases/1/probes");
    await createCase("C-17");
    await server.waitUntilIdle();
    editSettings(probe, { paint });
    releaseResponse();
    await server.waitUntilIdle();
    assert.deepEqual(
      server.storedCase.probes.map(({ settings }) => settings.paint),
      [paint],
    );
  });

  test("a removed probe is uploaded only if an active combination uses it", async () => {
    const [unusedProbe, ...parts] = ["unused.png", "a.png", "b.png"].map(addSelectedProbe);
    addSelectedCombination(parts);
    removeProbe(unusedProbe);
    removeProbe(parts[0]);
    await createCase("C-17");
    await server.waitUntilIdle();
    const uploadedNames = server.getBodies("POST cases/1/probes").map(({ image }) => image?.name ?? "combination");
    assert.deepEqual(uploadedNames, ["a.png", "b.png", "combination"]);
  });

  test("an entry that is unlisted before it is stored is saved as unlisted, with its note", async () => {
    const probe = await createCaseWithProbe();
    editCaseField(probe.addToShortlist(makePhoto(1)).note, "scar");
    toggleShortlisted(probe, makePhoto(1));
    await server.waitUntilIdle();
    const [{ listed, note }] = server.storedCase.shortlist;
    assert.deepEqual([listed, note], [false, "scar"]);
  });
});

describe("retry", () => {
  test("text typed while offline is kept, and the first poll after reconnecting saves it", async () => {
    await createCaseWithProbe();
    server.isOffline = true;
    for (const text of ["a", "ab", "abc"]) {
      typeNotes(text);
      await server.waitUntilIdle();
    }
    assert.equal(server.getBodies("PUT cases/1").length, 1, "keystrokes after a failure send no request");
    await pollServer();
    assert.deepEqual([workspace.saveError.code, workspace.notes.value, hasWorkAtRisk()], ["offline", "abc", true]);
    server.isOffline = false;
    await pollServer();
    assert.deepEqual([workspace.saveError, server.storedCase.notes, hasWorkAtRisk()], [null, "abc", false]);
  });

  test("a failed case creation is retried with the probe's file and shortlist", async () => {
    server.errorsByRoute.set("POST cases", { status: 401, code: "locked" });
    toggleShortlisted(addSelectedProbe(), makePhoto(1));
    await server.waitUntilIdle();
    assert.equal(workspace.saveError.code, "locked");
    server.errorsByRoute.clear();
    await pollServer();
    assert.equal(await server.getBodies("POST cases/1/probes")[0].image.text(), "pixels");
    assert.equal(server.storedCase.shortlist[0].subject, "subject-1");
  });

  test("one rejected write does not block the others", async () => {
    const probe = await createCaseWithProbe();
    server.errorsByRoute.set("PUT cases/1", { status: 400, code: "too_many" });
    typeNotes("rejected");
    editSettings(probe, { ignore: ["hair"] });
    await server.waitUntilIdle();
    assert.deepEqual(server.storedCase.probes[0].settings.ignore, ["hair"]);
    assert.deepEqual([workspace.saveError.code, workspace.notes.value], ["too_many", "rejected"]);
  });
});

describe("concurrent edits", () => {
  test("a poll loads another user's changes, and reloads the case only if its revision changed", async () => {
    const probe = await createCaseWithProbe();
    server.editCase((storedCase) => (storedCase.notes = "remote"));
    server.addShortlistEntry(probe.id, 2);
    await pollServer();
    await pollServer();
    assert.equal(workspace.notes.value, "remote");
    assert.equal(probe.isShortlisted(makePhoto(2)), true);
    assert.equal(server.getBodies("GET cases/1").length, 1);
  });

  test("text typed during a reload is not overwritten, and is merged with the remote text", async () => {
    await createCaseWithProbe();
    server.editCase((storedCase) => (storedCase.notes = "remote"));
    const releaseResponse = server.delayResponse("GET cases/1");
    refreshCase();
    await server.waitUntilIdle();
    typeNotes("local");
    releaseResponse();
    await server.waitUntilIdle();
    assert.equal(workspace.notes.value, "local\nremote");
    assert.equal(server.storedCase.notes, "local\nremote");
  });

  test("typing during a save keeps a remote line that the page has not displayed", async () => {
    await createCaseWithProbe();
    server.editCase((storedCase) => (storedCase.notes = "remote"));
    const releaseResponse = server.delayResponse("PUT cases/1");
    typeNotes("loc");
    await server.waitUntilIdle();
    typeNotes("local");
    releaseResponse();
    await server.waitUntilIdle();
    assert.equal(workspace.notes.value, "local\nremote");
  });

  test("shortlisting a subject that another user has annotated keeps both notes", async () => {
    const probe = await createCaseWithProbe();
    server.addShortlistEntry(probe.id, 1).note = "remote";
    editCaseField(probe.addToShortlist(makePhoto(1)).note, "local");
    await server.waitUntilIdle();
    assert.deepEqual(
      server.storedCase.shortlist.map(({ note }) => note),
      ["local\nremote"],
    );
  });

  test("an unsaved note on an erased subject is discarded", async () => {
    const probe = await createCaseWithProbe();
    toggleShortlisted(probe, makePhoto(1));
    await server.waitUntilIdle();
    server.editCase(({ shortlist }) => Object.assign(shortlist[0], { subject: null, photo: null }));
    server.errorsByRoute.set("PUT cases/1/shortlist/1", { status: 404, code: "not_found" });
    editCaseField(probe.shortlist[0].note, "names the subject");
    await pollServer();
    assert.deepEqual([probe.shortlist[0].note.value, hasUnsavedChanges()], ["", false]);
  });

  test("a poll removes erased photos from the candidate list", async () => {
    const probe = addSelectedProbe();
    probe.candidateList = makeSearchResponse([[makePhoto(1)], [makePhoto(2)]]);
    server.erasedPhotoIds = [1];
    await pollServer();
    assert.deepEqual(
      probe.candidateList.details.map(({ photo }) => photo.id),
      [2],
    );
  });
});

describe("switchWorkspace", () => {
  const rejectConfirmation = () => assert.fail("no confirmation was expected");

  test("pending edits are saved first, and reopening the case restores them", async () => {
    const probe = await createCaseWithProbe();
    editSettings(probe, { ignore: ["hair"] });
    typeNotes("typed last");
    assert.equal(await switchWorkspace(null, rejectConfirmation), true);
    assert.deepEqual(workspace.probes, []);
    await switchWorkspace(1, rejectConfirmation);
    assert.deepEqual([workspace.notes.value, workspace.selectedProbe.settings.value.ignore], ["typed last", ["hair"]]);
  });

  test("unsaved text is discarded only after confirmation", async () => {
    await createCaseWithProbe();
    server.isOffline = true;
    typeNotes("unsaved");
    assert.equal(await switchWorkspace(null, async () => false), false);
    assert.equal(workspace.notes.value, "unsaved");
    assert.equal(await switchWorkspace(null, async () => true), true);
    assert.equal(workspace.notes.value, "");
  });

  test("the workspace is kept if the other case fails to load", async () => {
    const probe = addSelectedProbe();
    server.errorsByRoute.set("GET cases/2", { status: 404, code: "no_case" });
    await assert.rejects(switchWorkspace(2, rejectConfirmation), { code: "no_case", status: 404 });
    assert.equal(workspace.selectedProbe, probe);
  });
});
