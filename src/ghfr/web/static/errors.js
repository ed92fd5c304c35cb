// The error type of failed requests and rejected actions.

/** An expected failure, which is displayed to the user instead of being reported as a script error. */
export class WorkbenchError extends Error {
  /**
   * @param {string} message
   * @param {object} details
   * @param {string} details.code The machine-readable error code.
   * @param {number} [details.status] The HTTP status, if the server responded.
   * @param {string | undefined} [details.invalidValue] The rejected value, such as one of several filter conditions.
   */
  constructor(message, { code, status, invalidValue }) {
    super(message);
    this.code = code;
    this.status = status;
    this.invalidValue = invalidValue;
  }
}

/**
 * Return a caught `error` as a WorkbenchError. Any other error gets the code "failed".
 * @param {unknown} error
 */
export function toWorkbenchError(error) {
  if (error instanceof WorkbenchError) return error;
  return new WorkbenchError(error instanceof Error ? error.message : String(error), { code: "failed" });
}

/**
 * Return whether a caught `error` has one of `codes`.
 * @param {unknown} error
 * @param {string[]} codes
 */
export const hasErrorCode = (error, ...codes) => error instanceof WorkbenchError && codes.includes(error.code);

/**
 * Return whether a caught `error` is a response with the HTTP `status`.
 * @param {unknown} error
 * @param {number} status
 */
export const hasHttpStatus = (error, status) => error instanceof WorkbenchError && error.status === status;
