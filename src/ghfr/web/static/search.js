// Runs a search whenever the user changes a probe. One request is in flight at a time, and edits made during it are
// coalesced into the next one.

/** @import { Probe } from "./probe.js" */
/** @import { Workspace } from "./state.js" */
/** @import { CandidateList, RequestFields, SearchResponse, StoredSearch } from "./types.js" */
import { getJson, postForm } from "./api.js";
import { getCasePath, refreshCase, saveWorkspace } from "./case_sync.js";
import { toWorkbenchError } from "./errors.js";
import { addListener } from "./events.js";
import { galleryInfo } from "./gallery_info.js";
import { computeSearchKey } from "./probe_settings.js";
import { requestRender } from "./render_scheduler.js";
import { notifyEdit, selectProbe, workspace } from "./state.js";
import { requireValue } from "./utils.js";

/** @param {Probe} probe */
const canSearch = (probe) => probe.isReadyToSearch && !workspace.isClosed;

/**
 * Return whether the case stores `probe` but not yet the search that produced its candidate list.
 * @param {Probe} probe
 */
function hasUnstoredResults({ id, candidateList, searchError }) {
  return Boolean(id && candidateList && !candidateList.search.id && !searchError);
}

/**
 * Return the next request that is due: a new search, or the loading of `storedSearchId`. Opening a case and other
 * users' edits never start a search, because the case counts every search.
 * @returns {{ probe: Probe, storedSearchId?: number } | undefined}
 */
function selectNextRequest() {
  const probe = workspace.selectedProbe;
  if (probe && !probe.searchError) {
    if (probe.isSearchRequested && probe.candidateList?.searchKey === probe.searchKey) probe.isSearchRequested = false;
    if (probe.isSearchRequested && canSearch(probe)) return { probe };
    if (!probe.candidateList && probe.lastStoredSearchId) return { probe, storedSearchId: probe.lastStoredSearchId };
  }
  const unstoredProbe = workspace.activeProbes.find(
    (activeProbe) => hasUnstoredResults(activeProbe) && canSearch(activeProbe),
  );
  return unstoredProbe && { probe: unstoredProbe };
}

async function runNextRequest() {
  const target = workspace;
  const request = !target.searchingProbe && selectNextRequest();
  if (!request) return;
  const { probe, storedSearchId } = request;
  target.searchingProbe = probe;
  requestRender();
  try {
    const candidateList = await (storedSearchId ? fetchStoredSearch(target, storedSearchId) : runSearch(target, probe));
    if (candidateList) replaceCandidateList(probe, candidateList);
    if (candidateList && !storedSearchId) galleryInfo.version = candidateList.search.version;
  } catch (error) {
    if (!probe.isSearchRequested) probe.searchError = toWorkbenchError(error); // otherwise a later edit supersedes it
  }
  target.searchingProbe = null;
  notifyEdit();
}

/**
 * Display `newList` for `probe`. A search that was repeated only to store it keeps the existing rank changes.
 * @param {Probe} probe
 * @param {CandidateList} newList
 */
function replaceCandidateList(probe, newList) {
  const oldList = probe.candidateList;
  const isStoredRepeat = oldList && !oldList.search.id && newList.search.id && oldList.searchKey === newList.searchKey;
  if (!isStoredRepeat) probe.previousResult = oldList?.result ?? null;
  probe.candidateList = newList;
}

/**
 * Search with `probe`, and return its candidates, or null if it was removed before it could be stored.
 * @param {Workspace} target
 * @param {Probe} probe
 * @returns {Promise<CandidateList | null>}
 */
async function runSearch(target, probe) {
  probe.isSearchRequested = false;
  if (!target.storedCase) {
    const search = runUnstoredSearch(target, probe);
    target.lastUnstoredSearch = search;
    return search;
  }
  await saveWorkspace();
  const isUnsaved = !probe.id || [probe, ...probe.parts].some(({ settings }) => settings.isDirty);
  if (isUnsaved && target.saveError) throw target.saveError;
  if (!probe.id) return null;
  /** @type {SearchResponse} */
  const response = await postForm(getCasePath(`/probes/${probe.id}/searches`, target));
  refreshCase(target).catch(() => {}); // the next poll repeats it
  return toCandidateList(response);
}

/**
 * @param {Workspace} target
 * @param {Probe} probe
 * @returns {Promise<CandidateList>}
 */
async function runUnstoredSearch(target, probe) {
  const { searchKey } = probe;
  const requestFields = buildSearchFields(probe);
  /** @type {SearchResponse} */
  const response = await postForm("inspect", requestFields);
  target.unstoredSearchCount += 1;
  probe.lastUnstoredSearchKey = searchKey;
  return { ...response, searchKey, requestFields };
}

/**
 * @param {SearchResponse} response A search that a case stores.
 * @returns {CandidateList}
 */
const toCandidateList = (response) => ({ ...response, searchKey: computeSearchKey(response.search.settings) });

/**
 * @param {Workspace} target
 * @param {number} searchId
 */
async function fetchStoredSearch(target, searchId) {
  return toCandidateList(await getJson(getCasePath(`/searches/${searchId}`, target)));
}

/**
 * Return the form fields of a search without a case, which uploads the images of `probe`.
 * @param {Probe} probe
 * @returns {RequestFields}
 */
function buildSearchFields(probe) {
  const { where, modality } = probe.settings.value;
  const imageSettings = probe.imageProbes.map(({ settings }) => settings.value);
  return {
    image: probe.imageProbes.map(({ file }) => file),
    page: probe.imageProbes.map(({ page }) => page),
    landmarks: imageSettings.map(({ landmarks }) => JSON.stringify(landmarks)),
    paint: imageSettings.map(({ paint }) => JSON.stringify(paint)),
    regions: imageSettings.map(({ ignore }) => JSON.stringify(ignore)),
    where,
    modality: modality ?? "",
    same_person: true,
  };
}

/**
 * Request a search with `probe`, even if its settings have not changed.
 * @param {Probe} probe
 */
export function repeatSearch(probe) {
  if (probe.candidateList) probe.candidateList = { ...probe.candidateList, searchKey: null };
  probe.isSearchRequested = true;
  probe.searchError = null;
  notifyEdit();
}

/**
 * Select the probe of `storedSearch`, and display that search's candidates.
 * @param {StoredSearch} storedSearch
 */
export async function showStoredSearch({ id, probe: probeId }) {
  const probe = requireValue(workspace.findProbe(probeId), `probe ${probeId}`);
  probe.candidateList = await fetchStoredSearch(workspace, id);
  probe.previousResult = null;
  probe.searchError = null;
  probe.isSearchRequested = false;
  selectProbe(probe);
}

addListener("edit", runNextRequest);
