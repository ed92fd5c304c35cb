// Small helpers for objects and functions.

/**
 * Return whether `first` and `second` serialize to the same JSON. Key order is significant.
 * @param {unknown} first
 * @param {unknown} second
 */
export function isJsonEqual(first, second) {
  return JSON.stringify(first) === JSON.stringify(second);
}

/**
 * Return the own keys of `object`, typed as its keys.
 * @template {object} T
 * @param {T} object
 */
export function getKeys(object) {
  return /** @type {(keyof T & string)[]} */ (Object.keys(object));
}

/**
 * Return the values in `after` that differ from those in `before`, and the values that they replace.
 * @template {object} T
 * @param {T} before
 * @param {Partial<T>} after
 * @returns {{ oldValues: Partial<T>, newValues: Partial<T> }}
 */
export function diffObjects(before, after) {
  /** @type {Partial<T>} */
  const oldValues = {};
  /** @type {Partial<T>} */
  const newValues = {};
  for (const key of getKeys(after)) {
    if (isJsonEqual(before[key], after[key])) continue;
    oldValues[key] = before[key];
    newValues[key] = after[key];
  }
  return { oldValues, newValues };
}

/**
 * Return `value`, or throw a TypeError that names it if it is null or undefined.
 * @template T
 * @param {T | null | undefined} value
 * @param {string} name
 * @returns {T}
 */
export function requireValue(value, name) {
  if (value === null || value === undefined) throw new TypeError(`Expected ${name} to be set, but it is ${value}.`);
  return value;
}

/**
 * @param {number} value
 * @param {number} min
 * @param {number} max
 */
export const clamp = (value, min, max) => Math.min(Math.max(value, min), max);

/** Return a function that runs asynchronous tasks one at a time, in call order, even after a failure. */
export function createTaskQueue() {
  /** @type {Promise<unknown>} */
  let tail = Promise.resolve();
  /**
   * @template T
   * @param {() => Promise<T>} task
   */
  function enqueueTask(task) {
    const result = tail.then(task);
    tail = result.catch(() => {});
    return result;
  }
  return enqueueTask;
}
