// Undo and redo stacks for an object of settings.

/** @import { HistoryDirection } from "./types.js" */
import { diffObjects, getKeys, isJsonEqual } from "./utils.js";

/**
 * A step from one set of values to another. It holds only the settings that it changes.
 * @template T
 * @typedef {{ from: Partial<T>, to: Partial<T>, sequence: number }} HistoryEntry
 */

/** The settings whose values are unordered lists, to which several users can add items. */
const MERGEABLE_LIST_KEYS = ["ignore", "masks", "paint", "where"];

let lastSequence = 0;

/** Return the next number of a sequence that orders the edits of all histories. */
export const getNextSequence = () => ++lastSequence;

/**
 * The edit history of settings of type `T`. It computes the changes of each step, and the caller applies them.
 * @template {object} T
 */
export class EditHistory {
  /** @type {Record<HistoryDirection, HistoryEntry<T>[]>} */
  #stacks = { undo: [], redo: [] };

  get isEmpty() {
    return !this.#stacks.undo.length && !this.#stacks.redo.length;
  }

  /**
   * Record that `changes` are applied to `settings`, and return whether any value differs.
   * @param {T} settings
   * @param {Partial<T>} changes
   */
  recordEdit(settings, changes) {
    const { oldValues, newValues } = diffObjects(settings, changes);
    if (!Object.keys(newValues).length) return false;
    this.#stacks.undo.push({ from: newValues, to: oldValues, sequence: getNextSequence() });
    this.clearRedo();
    return true;
  }

  clearRedo() {
    this.#stacks.redo = [];
  }

  /**
   * Return the next step from `settings` in `direction`, or null. Entries that no longer change anything are dropped.
   * @param {HistoryDirection} direction
   * @param {T} settings
   */
  peekStep(direction, settings) {
    const stack = this.#stacks[direction];
    for (let entry = stack.at(-1); entry; entry = stack.at(-1)) {
      const changes = rebaseEntry(entry, settings);
      if (Object.keys(changes).length) return { changes, sequence: entry.sequence };
      stack.pop();
    }
    return null;
  }

  /**
   * Move the entry of the step that `peekStep` returned to the opposite stack.
   * @param {HistoryDirection} direction
   */
  commitStep(direction) {
    const entry = this.#stacks[direction].pop();
    const oppositeStack = this.#stacks[direction === "undo" ? "redo" : "undo"];
    if (entry) oppositeStack.push({ from: entry.to, to: entry.from, sequence: getNextSequence() });
  }
}

/**
 * Return the changes that `entry` makes to `settings`, preserving other users' edits since it was recorded.
 * @template {object} T
 * @param {HistoryEntry<T>} entry
 * @param {T} settings
 */
function rebaseEntry({ from, to }, settings) {
  /** @type {Partial<T>} */
  const changes = {};
  for (const key of getKeys(to)) {
    const [current, base, target] = [settings[key], from[key], to[key]];
    if (isJsonEqual(current, base)) {
      changes[key] = target;
    } else if (MERGEABLE_LIST_KEYS.includes(key)) {
      if (!Array.isArray(current) || !Array.isArray(base) || !Array.isArray(target)) continue;
      const mergedList = mergeLists(current, base, target);
      if (!isJsonEqual(mergedList, current)) Object.assign(changes, { [key]: mergedList });
    }
  }
  return changes;
}

/**
 * Apply to `current` the insertions and deletions that turn `base` into `target`.
 * @param {unknown[]} current
 * @param {unknown[]} base
 * @param {unknown[]} target
 */
function mergeLists(current, base, target) {
  const retainedItems = current.filter((item) => hasItem(target, item) || !hasItem(base, item));
  const insertedItems = target.filter((item) => !hasItem(base, item) && !hasItem(current, item));
  return [...retainedItems, ...insertedItems];
}

/**
 * @param {unknown[]} list
 * @param {unknown} item
 */
function hasItem(list, item) {
  return list.some((listItem) => isJsonEqual(listItem, item));
}
