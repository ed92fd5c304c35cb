// The workspace: all of the examiner's state on this page. Views change it through these functions, and redraw it on
// the "render" event.

/** @import { WorkbenchError } from "./errors.js" */
/** @import { Probe } from "./probe.js" */
/** @import { CaseContents, Photo, ProbeSettings } from "./types.js" */
import { excludePhotos, getPhotoIds } from "./candidate_list.js";
import { emitEvent } from "./events.js";
import { requestRender } from "./render_scheduler.js";
import { SyncedValue } from "./synced_value.js";
import { requireValue } from "./utils.js";

/** The probes, notes and save status of one case, or of work that has no case yet. */
export class Workspace {
  /** @type {CaseContents | null} The case as the server last returned it. */
  storedCase = null;
  /** Whether the user has entered data that only a case can store. */
  needsCase = false;
  notes = new SyncedValue("");
  examiner = new SyncedValue("");
  /** @type {WorkbenchError | null} The error of the last save or poll. */
  saveError = null;

  /** @type {Probe[]} All probes, including removed ones. */
  probes = [];
  /** @type {Probe | null} */
  selectedProbe = null;
  /** @type {Probe | null} The probe that an undo would restore. */
  lastRemovedProbe = null;
  /** @type {Set<number>} */
  erasedPhotoIds = new Set();

  /** @type {Probe | null} The probe whose search request is in flight. */
  searchingProbe = null;
  /** The number of searches that ran without a case. */
  unstoredSearchCount = 0;
  /** @type {Promise<unknown> | null} The last such search, which may be in flight. */
  lastUnstoredSearch = null;

  /** The probes that have not been removed. */
  get activeProbes() {
    return this.probes.filter((probe) => !probe.removed.value);
  }

  get isClosed() {
    return this.storedCase?.status === "closed";
  }

  /**
   * Return the probe that the case stores as `probeId`, if any.
   * @param {number} probeId
   */
  findProbe(probeId) {
    return this.probes.find((probe) => probe.id === probeId);
  }

  /**
   * Return whether `imageProbe`, or a combination that includes it, has a shortlist entry.
   * @param {Probe} imageProbe
   */
  hasShortlist(imageProbe) {
    return this.probes.some(({ imageProbes, shortlist }) => imageProbes.includes(imageProbe) && shortlist.length > 0);
  }
}

/** The open workspace. Asynchronous code keeps its own reference, since opening another case replaces it. */
export let workspace = new Workspace();

export function resetWorkspace() {
  workspace = new Workspace();
}

/** Return the selected probe, for controls that are displayed only while there is one. */
export const getSelectedProbe = () => requireValue(workspace.selectedProbe, "workspace.selectedProbe");

/** Trigger any save or search that is due, and then a render. */
export function notifyEdit() {
  emitEvent("edit");
  requestRender();
}

/** @param {Probe | null | undefined} probe */
export function selectProbe(probe) {
  workspace.selectedProbe = probe ?? null;
  notifyEdit();
}

/**
 * Add `probe` to the workspace. It is searched once it is selected.
 * @param {Probe} probe
 */
export function addProbe(probe) {
  probe.isSearchRequested = true;
  workspace.probes.push(probe);
  notifyEdit();
}

/**
 * Mark `probe` as removed, and select the last remaining probe.
 * @param {Probe} probe
 */
export function removeProbe(probe) {
  probe.removed.value = true;
  workspace.lastRemovedProbe = probe;
  selectProbe(workspace.activeProbes.at(-1));
}

/**
 * Revert the removal of `probe`, and select it.
 * @param {Probe} probe
 */
export function restoreProbe(probe) {
  probe.removed.value = false;
  workspace.lastRemovedProbe = null;
  selectProbe(probe);
}

/**
 * Apply `changes` to the selected probe or one of its parts, and record the edit for undo.
 * @param {Probe} probe
 * @param {Partial<ProbeSettings>} changes
 */
export function editSettings(probe, changes) {
  if (probe.history.recordEdit(probe.editableSettings, changes)) {
    const selectedProbe = getSelectedProbe();
    for (const { history } of [selectedProbe, ...selectedProbe.parts]) history.clearRedo();
  }
  applySettings(probe, changes);
}

/**
 * Apply `changes` like `editSettings`, without recording them. If the landmarks move to another face, the candidate
 * list is dropped, so that nobody is shortlisted from the previous face's results.
 * @param {Probe} probe
 * @param {Partial<ProbeSettings>} changes
 */
export function applySettings(probe, changes) {
  const selectedProbe = getSelectedProbe();
  if (probe.isOtherFace(changes.landmarks)) selectedProbe.candidateList = null;
  probe.updateSettings(changes);
  selectedProbe.isSearchRequested = true;
  selectedProbe.searchError = null;
  workspace.lastRemovedProbe = null;
  notifyEdit();
}

/**
 * Set a `field` that only a case can store, such as a note. The next save creates a case if there is none.
 * @template T
 * @param {SyncedValue<T>} field
 * @param {T} value
 */
export function editCaseField(field, value) {
  field.value = value;
  workspace.needsCase = true;
  notifyEdit();
}

/**
 * List or unlist the subject of `photo` on the shortlist of `probe`. A closed case is not changed.
 * @param {Probe} probe
 * @param {Photo} photo
 */
export function toggleShortlisted(probe, photo) {
  if (workspace.isClosed) return;
  const wasShortlisted = probe.isShortlisted(photo);
  editCaseField(probe.addToShortlist(photo).listed, !wasShortlisted);
}

/**
 * Remove the erased photos `photoIds` from all candidate lists and unsaved shortlist entries. The server redacts the
 * stored entries.
 * @param {number[]} photoIds
 */
export function purgeErasedPhotos(photoIds) {
  for (const probe of workspace.probes) {
    for (const entry of probe.shortlist) {
      if (entry.id || !entry.photo || !photoIds.includes(entry.photo.id)) continue;
      entry.subject = null;
      entry.photo = null;
      entry.note = new SyncedValue("");
    }
    if (probe.candidateList && getPhotoIds(probe.candidateList).some((id) => photoIds.includes(id))) {
      probe.candidateList = excludePhotos(probe.candidateList, photoIds);
      probe.previousResult = null;
    }
  }
  for (const id of photoIds) workspace.erasedPhotoIds.add(id);
}
