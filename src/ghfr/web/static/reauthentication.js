// The form that accepts a new token after a 401 response, without reloading the page and losing its state.

import { getElement, getInput, setContent } from "./dom.js";
import { addListener, emitEvent } from "./events.js";

const form = getElement("reauthentication");
const linkInput = getInput("new-link");

/**
 * @param {URL | null} link Null if the user entered a bare token.
 * @param {Response | null} response Null if the server did not respond.
 */
function describeFailure(link, response) {
  if (link && link.port !== location.port) {
    return `That link is for port ${link.port}, and this page needs ${location.port}.`;
  }
  return response ? "That link does not work either." : "The workbench does not answer.";
}

/** @param {SubmitEvent} event */
async function submitLink(event) {
  event.preventDefault();
  const text = linkInput.value.trim();
  const link = URL.canParse(text) ? new URL(text) : null;
  const token = link ? (link.searchParams.get("token") ?? "") : text;
  // For a valid token, the server sets the cookie and redirects to the path to which the cookie is scoped.
  const response = await fetch(`/?${new URLSearchParams({ token })}`).catch(() => null);
  if (!response?.redirected) {
    setContent("link-error", describeFailure(link, response));
    return;
  }
  history.replaceState(history.state, "", response.url + location.hash);
  setContent("link-error");
  linkInput.value = "";
  emitEvent("reauthenticated");
}

form.onsubmit = submitLink;
addListener("request-unauthorized", () => (form.hidden = false));
addListener("request-authorized", () => (form.hidden = true));
