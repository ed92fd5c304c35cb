// Synchronizes the workspace with its case on the server. Every edit triggers a save, and edits made during a request
// are coalesced into the next one. A value that fails to save stays dirty, and the next poll retries it.

/** @import { Workspace } from "./state.js" */
/** @import { CaseContents, CaseSummary, StoredProbe, StoredShortlistEntry } from "./types.js" */
import { getJson, postForm, putJson } from "./api.js";
import { getPhotoIds } from "./candidate_list.js";
import { toWorkbenchError } from "./errors.js";
import { addListener, emitEvent } from "./events.js";
import { galleryInfo, pollGallery } from "./gallery_info.js";
import { Probe, ShortlistEntry } from "./probe.js";
import { requestRender } from "./render_scheduler.js";
import { notifyEdit, purgeErasedPhotos, resetWorkspace, workspace } from "./state.js";
import { createTaskQueue, diffObjects, requireValue } from "./utils.js";

/** @typedef {Generator<() => Promise<void>>} PendingWrites Functions that each store one unsaved value. */

const enqueueTask = createTaskQueue();

/**
 * Run `task` after all earlier ones, and then render. Serializing the requests guarantees that no response is older
 * than the page's state.
 * @template T
 * @param {() => Promise<T>} task
 */
const runExclusive = (task) => enqueueTask(task).finally(requestRender);

/** Return the API path of the case of `target`, followed by `suffix`. */
export function getCasePath(suffix = "", target = workspace) {
  return `cases/${requireValue(target.storedCase, "workspace.storedCase").id}${suffix}`;
}

/**
 * Yield the pending writes of `target`, which must have a case. The iteration is lazy: the writes that need a new
 * probe's or entry's ID are yielded only if the caller has run the write that creates it.
 * @param {Workspace} target
 * @returns {PendingWrites}
 */
function* iteratePendingWrites(target) {
  const casePath = getCasePath("", target);
  /** @type {(changes: object) => Promise<CaseContents>} */
  const updateCase = (changes) => putJson(casePath, changes);
  if (target.notes.isDirty) {
    yield () => target.notes.push(async (notes, before) => (await updateCase({ notes, before })).notes);
  }
  if (target.examiner.isDirty) {
    yield () => target.examiner.push(async (examiner) => (await updateCase({ examiner })).examiner);
  }
  for (const probe of target.probes) {
    if (!probe.id && isProbeInUse(target, probe)) yield () => createStoredProbe(casePath, probe);
    if (!probe.id) continue;
    yield* iterateProbeWrites(casePath, probe);
    for (const entry of probe.shortlist.filter(({ id, subject }) => id || subject)) {
      if (!entry.id) yield () => createStoredEntry(casePath, probe, entry);
      if (entry.id) yield* iterateEntryWrites(casePath, entry);
    }
  }
}

/**
 * @param {string} casePath
 * @param {Probe} probe A stored probe.
 * @returns {PendingWrites}
 */
function* iterateProbeWrites(casePath, probe) {
  /** @type {(changes: object) => Promise<StoredProbe>} */
  const updateProbe = (changes) => putJson(`${casePath}/probes/${probe.id}`, changes);
  if (probe.settings.isDirty) {
    yield () =>
      probe.settings.push(async (settings, base) => {
        const { oldValues, newValues } = diffObjects(base, settings);
        return (await updateProbe({ settings: newValues, before: oldValues })).settings;
      });
  }
  if (probe.removed.isDirty) {
    yield () => probe.removed.push(async (removed) => (await updateProbe({ removed })).removed);
  }
}

/**
 * @param {string} casePath
 * @param {ShortlistEntry} entry A stored entry.
 * @returns {PendingWrites}
 */
function* iterateEntryWrites(casePath, entry) {
  /** @type {(changes: object) => Promise<StoredShortlistEntry>} */
  const updateEntry = (changes) => putJson(`${casePath}/shortlist/${entry.id}`, changes);
  if (entry.note.isDirty) {
    yield () => entry.note.push(async (note, before) => (await updateEntry({ note, before })).note);
  }
  if (entry.listed.isDirty) {
    yield () => entry.listed.push(async (listed) => (await updateEntry({ listed })).listed);
  }
}

/**
 * Return whether `probe` is active or is part of an active combination. A probe that was removed before the case
 * existed is not uploaded.
 * @param {Workspace} target
 * @param {Probe} probe
 */
function isProbeInUse(target, probe) {
  return target.activeProbes.some((activeProbe) => activeProbe === probe || activeProbe.parts.includes(probe));
}

/**
 * @param {string} casePath
 * @param {Probe} probe
 */
function createStoredProbe(casePath, probe) {
  return probe.settings.push(async (settings) => {
    const sourceFields = probe.isCombination
      ? { parts: probe.parts.map((part) => part.id) }
      : { image: probe.file, page: probe.page ?? [] };
    /** @type {StoredProbe} */
    const storedProbe = await postForm(`${casePath}/probes`, { ...sourceFields, settings: JSON.stringify(settings) });
    probe.id = storedProbe.id;
    probe.file = null;
    return storedProbe.settings;
  });
}

/**
 * Store `entry`. If another user has already shortlisted its subject, the server returns that entry and its note.
 * @param {string} casePath
 * @param {Probe} probe
 * @param {ShortlistEntry} entry
 */
async function createStoredEntry(casePath, probe, entry) {
  const photoId = requireValue(entry.photo, "entry.photo").id;
  /** @type {StoredShortlistEntry} */
  const storedEntry = await putJson(`${casePath}/shortlist`, { probe: probe.id, photo: photoId });
  entry.id = storedEntry.id;
  entry.listed.base = true;
  entry.note.receive(storedEntry.note);
}

/**
 * Create the case of `target`. The displayed candidate lists are then searched again so that the case stores them;
 * earlier searches are only counted, as `unfiled`.
 * @param {Workspace} target
 * @param {string} reference An empty string requests the server's default.
 */
async function createStoredCase(target, reference) {
  await target.lastUnstoredSearch?.catch(() => {});
  const displayedCount = target.activeProbes.filter((probe) => probe.searchKey === probe.lastUnstoredSearchKey).length;
  /** @type {CaseContents} */
  const storedCase = await postForm("cases", { reference, unfiled: target.unstoredSearchCount - displayedCount });
  target.storedCase = storedCase;
  if (!reference) emitEvent("case-autocreated", storedCase.reference);
}

/** Return whether the workspace has data that a save would store. */
export function hasUnsavedChanges() {
  return workspace.storedCase ? !iteratePendingWrites(workspace).next().done : workspace.needsCase;
}

/** Return whether leaving the workspace would lose unsaved data, or probe edits that no case stores. */
export function hasWorkAtRisk() {
  if (hasUnsavedChanges()) return true;
  return !workspace.storedCase && workspace.activeProbes.some((probe) => !probe.history.isEmpty);
}

/**
 * Store all unsaved values, creating a case if one is needed, and return whether every write succeeded. A failed
 * write does not stop the others; the first error becomes `workspace.saveError`.
 */
export function saveWorkspace() {
  const target = workspace;
  return runExclusive(async () => {
    /** @type {unknown[]} */
    const errors = [];
    if (!target.storedCase && target.needsCase) {
      await createStoredCase(target, "").catch((error) => errors.push(error));
    }
    if (target.storedCase) {
      for (const runWrite of iteratePendingWrites(target)) await runWrite().catch((error) => errors.push(error));
    }
    target.saveError = errors.length ? toWorkbenchError(errors[0]) : null;
    return !errors.length;
  });
}

/**
 * Create a case named `reference` for the workspace.
 * @param {string} reference
 */
export async function createCase(reference) {
  const target = workspace;
  await runExclusive(() => createStoredCase(target, reference));
  notifyEdit();
}

/**
 * Save, call `sendRequest` for an action on the case, such as closing it, and then reload the case.
 * @param {() => Promise<unknown>} sendRequest
 */
export async function runCaseAction(sendRequest) {
  await saveWorkspace();
  await sendRequest();
  await refreshCase();
}

/** Reload the case of `target`, preserving unsaved edits. */
export function refreshCase(target = workspace) {
  return runExclusive(async () => mergeStoredCase(target, await getJson(getCasePath("", target))));
}

/**
 * Update `target` from `storedCase`. Dirty values are not overwritten.
 * @param {Workspace} target
 * @param {CaseContents} storedCase
 */
function mergeStoredCase(target, storedCase) {
  target.storedCase = storedCase;
  target.notes.receive(storedCase.notes);
  target.examiner.receive(storedCase.examiner);
  for (const storedProbe of storedCase.probes) mergeStoredProbe(target, storedProbe);
  for (const storedEntry of storedCase.shortlist) mergeStoredEntry(target, storedEntry);
  if (!target.selectedProbe || target.selectedProbe.removed.value) {
    target.selectedProbe = target.activeProbes[0] ?? null;
  }
}

/**
 * @param {Workspace} target
 * @param {StoredProbe} storedProbe
 */
function mergeStoredProbe(target, { id, name, page, size, parts: partIds, settings, removed, search }) {
  let probe = target.findProbe(id);
  if (!probe) {
    const parts = partIds.map((partId) => requireValue(target.findProbe(partId), `probe ${partId}`));
    probe = new Probe(settings, { id, page, size, parts });
    target.probes.push(probe);
  }
  probe.name = name;
  probe.lastStoredSearchId = search;
  probe.settings.receive(settings);
  probe.removed.receive(removed);
}

/**
 * @param {Workspace} target
 * @param {StoredShortlistEntry} storedEntry
 */
function mergeStoredEntry(target, { id, probe: probeId, subject, photo, opinions, listed, note }) {
  const { shortlist } = requireValue(target.findProbe(probeId), `probe ${probeId}`);
  let entry = shortlist.find((localEntry) => localEntry.id === id);
  if (!entry) {
    entry = new ShortlistEntry(photo);
    shortlist.push(entry);
  }
  Object.assign(entry, { id, subject, photo, opinions });
  entry.listed.receive(listed);
  if (subject === null) entry.note.discardEdits(); // a note on an erased subject must not be stored again
  entry.note.receive(note);
}

/**
 * Save the workspace and replace it with the case `caseId`, or with an empty one if that is null. Return whether it
 * was replaced.
 * @param {number | string | null} caseId
 * @param {() => Promise<boolean>} confirmDiscard Called only if replacing the workspace would lose data.
 */
export async function switchWorkspace(caseId, confirmDiscard) {
  await saveWorkspace();
  if (hasWorkAtRisk() && !(await confirmDiscard())) return false;
  /** @type {CaseContents | null} */
  const storedCase = caseId ? await getJson(`cases/${caseId}`) : null;
  resetWorkspace();
  if (storedCase) mergeStoredCase(workspace, storedCase);
  return true;
}

/**
 * Return the summary of the case `caseId`, which a blind reviewer may also see.
 * @param {number | string} caseId
 * @returns {Promise<CaseSummary>}
 */
export const fetchCaseSummary = (caseId) => getJson(`cases/${caseId}/summary`);

/** Purge erased photos, retry a failed save, and load other users' changes to the case. */
export async function pollServer() {
  const target = workspace;
  const previousVersion = galleryInfo.version;
  // The selected probe is first, because only the first batch of IDs is checked on every poll.
  const photoIds = new Set(
    [target.selectedProbe, ...target.probes].flatMap((probe) => getPhotoIds(probe?.candidateList)),
  );
  try {
    purgeErasedPhotos(await pollGallery([...photoIds]));
    if (target.saveError) await saveWorkspace();
    if (!target.storedCase) return;
    const { revision } = await fetchCaseSummary(target.storedCase.id);
    if (revision !== target.storedCase.revision || previousVersion !== galleryInfo.version) await refreshCase(target);
  } catch (error) {
    if (target.storedCase) target.saveError = toWorkbenchError(error);
  } finally {
    notifyEdit();
  }
}

/** Save after an edit. After a failure, only `pollServer` retries, so that keystrokes send no failing requests. */
function autosaveWorkspace() {
  // The second notification starts any search that was waiting for its probe to be stored.
  if (hasUnsavedChanges() && !workspace.saveError) saveWorkspace().then(notifyEdit);
}

addListener("edit", autosaveWorkspace);
