// A locally edited value that is synchronized with the server.

import { isJsonEqual } from "./utils.js";

/**
 * A value that is edited on this page and stored on the server. Replace `value`, and never mutate it: `push` detects
 * concurrent edits by identity.
 * @template T
 */
export class SyncedValue {
  /** @param {T} value */
  constructor(value) {
    /** The local value, including unsaved edits. */
    this.value = value;
    /** The value from which the unsaved edits started, which is the base of the server's three-way merge. */
    this.base = value;
  }

  get isDirty() {
    return !isJsonEqual(this.value, this.base);
  }

  /**
   * Store the local value. Edits made during the request are preserved and stay dirty, and a failure changes nothing.
   * @param {(value: T, base: T) => Promise<T>} sendValue Returns the stored value, merged with remote edits.
   */
  async push(sendValue) {
    const sentValue = this.value;
    const storedValue = await sendValue(sentValue, this.base);
    if (this.value === sentValue) this.value = this.base = storedValue;
    else this.base = sentValue;
  }

  /**
   * Adopt `remoteValue`, unless there are unsaved edits.
   * @param {T} remoteValue
   */
  receive(remoteValue) {
    if (!this.isDirty && !isJsonEqual(remoteValue, this.value)) this.value = this.base = remoteValue;
  }

  discardEdits() {
    this.value = this.base;
  }
}
