import assert from "node:assert/strict";
import { afterEach, beforeEach, test } from "node:test";
import { createCase, pollServer, switchWorkspace } from "#static/case_sync.js";
import { repeatSearch } from "#static/search.js";
import { editSettings, workspace } from "#static/state.js";
import { installFakeServer } from "./support/fake_server.js";
import { addSelectedProbe } from "./support/fixtures.js";

const STORED_SEARCH_ROUTE = "POST cases/1/probes/1/searches";

let server;

beforeEach((context) => {
  server = installFakeServer(context);
});
afterEach(() => server.waitUntilIdle());

test("edits during a search are coalesced into one further search", async () => {
  const releaseResponse = server.delayResponse("POST inspect");
  const probe = addSelectedProbe();
  editSettings(probe, { ignore: ["hair"] });
  editSettings(probe, { ignore: ["hair", "chin"] });
  releaseResponse();
  await server.waitUntilIdle();
  assert.deepEqual(
    server.getBodies("POST inspect").map(({ regions }) => regions),
    ["[]", '["hair","chin"]'],
  );
  assert.equal(probe.candidateList.searchKey, probe.searchKey);
});

test("a failed search is repeated only on request", async () => {
  server.errorsByRoute.set("POST inspect", { status: 400, code: "empty" });
  const probe = addSelectedProbe();
  await server.waitUntilIdle();
  await pollServer();
  assert.deepEqual([probe.searchError.code, server.getBodies("POST inspect").length], ["empty", 1]);
  server.errorsByRoute.clear();
  repeatSearch(probe);
  await server.waitUntilIdle();
  assert.deepEqual([probe.searchError, probe.candidateList.details.length], [null, 2]);
});

test("creating a case stores the displayed search, and counts the earlier ones", async () => {
  const probe = addSelectedProbe();
  editSettings(probe, { ignore: ["hair"] });
  await server.waitUntilIdle();
  await createCase("C-17");
  await server.waitUntilIdle();
  assert.deepEqual(server.getBodies("POST cases"), [{ reference: "C-17", unfiled: "1" }]);
  assert.deepEqual([server.storedCase.tried, probe.candidateList.search.id], [2, 2]);
});

test("opening a case and another user's edit start no search", async () => {
  await createCase("C-17");
  addSelectedProbe();
  await server.waitUntilIdle();
  await switchWorkspace(1, async () => true);
  server.editCase(({ probes }) => (probes[0].settings.ignore = ["chin"]));
  await pollServer();
  await server.waitUntilIdle();
  assert.equal(workspace.selectedProbe.candidateList.search.id, 1);
  assert.equal(server.getBodies(STORED_SEARCH_ROUTE).length, 1);
});

test("settings that failed to save are not searched with the stored ones", async () => {
  await createCase("C-17");
  const probe = addSelectedProbe();
  await server.waitUntilIdle();
  server.errorsByRoute.set("PUT cases/1/probes/1", { status: 400, code: "case_closed" });
  editSettings(probe, { ignore: ["hair"] });
  await server.waitUntilIdle();
  assert.deepEqual([probe.searchError.code, server.getBodies(STORED_SEARCH_ROUTE).length], ["case_closed", 1]);
});
