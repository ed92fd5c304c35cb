// Undo and redo for the selected probe. A combination also undoes the edits made to its parts since its creation.

/** @import { Probe } from "./probe.js" */
/** @import { HistoryDirection, ProbeSettings } from "./types.js" */
import { applySettings, restoreProbe, workspace } from "./state.js";

/**
 * Return the selected probe's next step in `direction`, with the probe or part that it changes. Return null if there
 * is none, or if it would move a probe that has a shortlist to another face.
 * @param {HistoryDirection} direction
 */
function findNextStep(direction) {
  const probe = workspace.selectedProbe;
  if (!probe) return null;
  const steps = [probe, ...probe.parts].flatMap((target) => {
    const step = target.history.peekStep(direction, target.editableSettings);
    return step && step.sequence > probe.creationSequence ? [{ target, ...step }] : [];
  });
  const latestStep = steps.sort((first, second) => first.sequence - second.sequence).at(-1);
  if (!latestStep) return null;
  const { target, changes } = latestStep;
  return target.isOtherFace(changes.landmarks) && workspace.hasShortlist(target) ? null : latestStep;
}

/** @param {HistoryDirection} direction */
const findRestorableProbe = (direction) => (direction === "undo" ? workspace.lastRemovedProbe : null);

/**
 * Return whether `applyStep(direction)` would change anything.
 * @param {HistoryDirection} direction
 */
export function canStep(direction) {
  return !workspace.isClosed && Boolean(findRestorableProbe(direction) ?? findNextStep(direction));
}

/**
 * Undo or redo one edit, and return the settings that it changed. Restoring a removed probe changes none.
 * @param {HistoryDirection} direction
 * @param {(target: Probe) => void} [onBeforeChange] Receives the probe or part that is about to change.
 * @returns {Partial<ProbeSettings>}
 */
export function applyStep(direction, onBeforeChange) {
  if (workspace.isClosed) return {};
  const removedProbe = findRestorableProbe(direction);
  if (removedProbe) {
    restoreProbe(removedProbe);
    return {};
  }
  const step = findNextStep(direction);
  if (!step) return {};
  step.target.history.commitStep(direction);
  onBeforeChange?.(step.target);
  applySettings(step.target, step.changes);
  return step.changes;
}
