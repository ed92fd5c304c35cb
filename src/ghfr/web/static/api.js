// The HTTP client. URLs are relative, because the authentication cookie is scoped to this page's path.
// Every request rejects with a WorkbenchError. The caller declares the type `T` of a JSON response.

/** @import { ErrorResponse, FieldValue, Photo, RequestFields } from "./types.js" */
import { WorkbenchError } from "./errors.js";
import { emitEvent } from "./events.js";

/** @type {ErrorResponse} */
const NON_JSON_ERROR = { error: "The server failed. Its terminal has the details.", code: "failed" };

/**
 * Send a request to `path` under api/, and return the response if its status is 2xx.
 * @param {string} path
 * @param {RequestInit} [options]
 */
async function sendRequest(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new WorkbenchError("The workbench does not answer. Check that its server is running.", { code: "offline" });
  });
  emitEvent(response.status === 401 ? "request-unauthorized" : "request-authorized");
  if (response.ok) return response;
  /** @type {ErrorResponse} */
  const { error, code, about } = await response.json().catch(() => NON_JSON_ERROR);
  throw new WorkbenchError(error, { code, status: response.status, invalidValue: about });
}

/**
 * @template T
 * @param {string} path
 * @param {RequestInit} [options]
 * @returns {Promise<T>}
 */
async function fetchJson(path, options) {
  const response = await sendRequest(path, options);
  return response.json();
}

/**
 * Yield each name in `fields` with its value, once for each element if the value is an array.
 * @param {RequestFields} fields
 * @returns {Generator<[string, FieldValue]>}
 */
function* iterateFields(fields) {
  for (const [name, values] of Object.entries(fields)) {
    for (const value of [values].flat()) yield [name, value];
  }
}

/**
 * Return the options of a multipart POST of `fields`. It has no body if there are no fields.
 * @param {RequestFields} fields
 * @returns {RequestInit}
 */
function buildFormRequest(fields) {
  const body = new FormData();
  for (const [name, value] of iterateFields(fields)) body.append(name, value instanceof Blob ? value : String(value));
  return { method: "POST", body: [...body].length ? body : null };
}

/**
 * Return `path` with `query` as its query string.
 * @param {string} path
 * @param {RequestFields} query
 */
export function buildUrl(path, query = {}) {
  const parameters = new URLSearchParams();
  for (const [name, value] of iterateFields(query)) parameters.append(name, String(value));
  return `${path}?${parameters}`;
}

/**
 * GET `path` with `query`.
 * @template T
 * @param {string} path
 * @param {RequestFields} [query]
 * @returns {Promise<T>}
 */
export const getJson = (path, query) => fetchJson(buildUrl(path, query));

/**
 * POST `fields` to `path` as a multipart form.
 * @template T
 * @param {string} path
 * @param {RequestFields} fields
 * @returns {Promise<T>}
 */
export const postForm = (path, fields = {}) => fetchJson(path, buildFormRequest(fields));

/**
 * PUT `body` to `path` as JSON.
 * @template T
 * @param {string} path
 * @param {object} body
 * @returns {Promise<T>}
 */
export function putJson(path, body) {
  const headers = { "Content-Type": "application/json" };
  return fetchJson(path, { method: "PUT", headers, body: JSON.stringify(body) });
}

/**
 * DELETE `path` with `query`.
 * @template T
 * @param {string} path
 * @param {RequestFields} [query]
 * @returns {Promise<T>}
 */
export const deleteResource = (path, query) => fetchJson(buildUrl(path, query), { method: "DELETE" });

/**
 * Return the response body of a GET of `path`, or of a POST if `fields` are passed.
 * @param {string} path
 * @param {RequestFields} [fields]
 */
export async function fetchBlob(path, fields) {
  const response = await sendRequest(path, fields && buildFormRequest(fields));
  return response.blob();
}

/**
 * Return the URL of the aligned face of `photo`, at `zoom` times 100×125 pixels. The URL includes the landmarks,
 * because those in a stored search may differ from the gallery's current ones.
 * @param {Photo} photo
 */
export function getFaceUrl({ id, landmarks }, zoom = 2) {
  return `api/${buildUrl(`photos/${id}/face`, { zoom, landmarks: JSON.stringify(landmarks) })}`;
}
