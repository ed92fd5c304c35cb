// The event bus through which state modules notify views without importing them.

/** @import { EventName } from "./types.js" */

const eventBus = new EventTarget();

/**
 * Call the listeners of `name` synchronously, in subscription order.
 * @param {EventName} name
 * @param {string} [detail] The argument of each listener.
 */
export function emitEvent(name, detail) {
  eventBus.dispatchEvent(new CustomEvent(name, { detail }));
}

/**
 * Call `listener` on every event `name`, until `options.signal` is aborted.
 * @param {EventName} name
 * @param {(detail?: string) => unknown} listener
 * @param {{ signal?: AbortSignal }} [options]
 */
export function addListener(name, listener, options) {
  eventBus.addEventListener(
    name,
    (event) => void listener(event instanceof CustomEvent ? event.detail : undefined),
    options,
  );
}
