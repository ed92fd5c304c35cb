// An in-memory substitute for the HTTP API, installed as `fetch`. It stores one case, and records every request.

import { setImmediate } from "node:timers/promises";
import { galleryInfo } from "#static/gallery_info.js";
import { resetWorkspace } from "#static/state.js";
import { makePhoto, makeSearchResponse } from "./fixtures.js";

const IDLE_ITERATION_COUNT = 5; // event loop iterations without a request, after which the page is considered idle

/** Apply to `storedText` the lines that were added and removed between `baseText` and `newText`. */
function mergeLines(baseText, newText, storedText) {
  const [baseLines, newLines, storedLines] = [baseText, newText, storedText].map((text) =>
    text ? text.split("\n") : [],
  );
  const retainedLines = newLines.filter((line) => storedLines.includes(line) || !baseLines.includes(line));
  const remoteLines = storedLines.filter((line) => !baseLines.includes(line) && !newLines.includes(line));
  return [...retainedLines, ...remoteLines].join("\n");
}

function parseBody(body) {
  if (body instanceof FormData) return Object.fromEntries(body);
  return body ? JSON.parse(body) : null;
}

class FakeServer {
  /** The { route, body } of each request, where a route is like "PUT cases/1". */
  requests = [];
  isOffline = false;
  /** The { status, code } with which each route is rejected. */
  errorsByRoute = new Map();
  erasedPhotoIds = [];
  storedCase = null;
  #gatesByRoute = new Map();

  /** Return the bodies of the requests to `route`, in order. */
  getBodies(route) {
    return this.requests.filter((request) => request.route === route).map(({ body }) => body);
  }

  /** Delay the response to the next request to `route`, and return a function that releases it. */
  delayResponse(route) {
    const { promise, resolve } = Promise.withResolvers();
    this.#gatesByRoute.set(route, promise);
    return resolve;
  }

  /** Change the stored case as another user would. */
  editCase(applyEdit) {
    applyEdit(this.storedCase);
    this.storedCase.revision += 1;
  }

  /** Resolve once the page has stopped sending requests. */
  async waitUntilIdle() {
    for (let idleCount = 0; idleCount < IDLE_ITERATION_COUNT;) {
      const requestCount = this.requests.length;
      await setImmediate();
      idleCount = this.requests.length === requestCount ? idleCount + 1 : 0;
    }
  }

  async handleFetch(url, { method = "GET", body } = {}) {
    const [path, query] = url.replace(/^api\//, "").split("?");
    const request = { route: `${method} ${path}`, body: parseBody(body) };
    this.requests.push(request);
    if (this.isOffline) throw new TypeError("Failed to fetch");
    const error = this.errorsByRoute.get(request.route);
    const response = error
      ? Response.json({ error: `Rejected with ${error.code}.`, code: error.code }, { status: error.status })
      : Response.json(this.#handleRequest(request, new URLSearchParams(query)));
    const gate = this.#gatesByRoute.get(request.route);
    this.#gatesByRoute.delete(request.route);
    await gate;
    return response;
  }

  #handleRequest({ route, body }, query) {
    const { storedCase } = this;
    const resourceId = Number(route.split("/")[3]);
    if (storedCase && !route.startsWith("GET")) storedCase.revision += 1;
    switch (route.replace(/\d+/g, "ID")) {
      case "GET state": {
        const photoIds = query.getAll("photo").map(Number);
        return { state: galleryInfo.state, missing: photoIds.filter((id) => this.erasedPhotoIds.includes(id)) };
      }
      case "POST inspect":
        return makeSearchResponse([[makePhoto(1)], [makePhoto(2)]]);
      case "POST cases":
        return this.#createCase(body);
      case "GET cases/ID":
      case "GET cases/ID/summary":
        return storedCase;
      case "PUT cases/ID":
        if ("notes" in body)
          return Object.assign(storedCase, { notes: mergeLines(body.before, body.notes, storedCase.notes) });
        return Object.assign(storedCase, body);
      case "POST cases/ID/probes":
        return this.#createProbe(body);
      case "PUT cases/ID/probes/ID": {
        const probe = storedCase.probes[resourceId - 1];
        return Object.assign(probe, {
          removed: body.removed ?? probe.removed,
          settings: { ...probe.settings, ...body.settings },
        });
      }
      case "POST cases/ID/probes/ID/searches": {
        const probe = storedCase.probes[resourceId - 1];
        probe.search = ++storedCase.tried;
        return this.#getStoredSearch(probe);
      }
      case "GET cases/ID/searches/ID":
        return this.#getStoredSearch(storedCase.probes.find(({ search }) => search === resourceId));
      case "PUT cases/ID/shortlist":
        return this.addShortlistEntry(body.probe, body.photo);
      case "PUT cases/ID/shortlist/ID": {
        const entry = storedCase.shortlist[resourceId - 1];
        const note = "note" in body ? mergeLines(body.before, body.note, entry.note) : entry.note;
        return Object.assign(entry, { note, listed: body.listed ?? entry.listed });
      }
      default:
        throw new Error(`The fake server has no route ${route}.`);
    }
  }

  #createCase({ reference, unfiled }) {
    const header = { id: 1, reference: reference || "default-1", status: "open", revision: 1, tried: Number(unfiled) };
    this.storedCase = { ...header, notes: "", examiner: "", probes: [], shortlist: [] };
    return this.storedCase;
  }

  #createProbe({ image, settings }) {
    const { probes } = this.storedCase;
    const id = probes.length + 1;
    probes.push({ id, name: image?.name, parts: [], settings: JSON.parse(settings), removed: false, search: null });
    return probes.at(-1);
  }

  #getStoredSearch({ search: id, settings }) {
    return makeSearchResponse([[makePhoto(1)], [makePhoto(2)]], { id, settings: [settings, settings] });
  }

  /** Return the stored entry of `photoId` for `probeId`, creating it if necessary. */
  addShortlistEntry(probeId, photoId) {
    const { shortlist } = this.storedCase;
    const existingEntry = shortlist.find(({ probe, photo }) => probe === probeId && photo.id === photoId);
    if (existingEntry) return existingEntry;
    const photo = makePhoto(photoId);
    shortlist.push({ id: shortlist.length + 1, probe: probeId, subject: photo.subject, photo, listed: true, note: "" });
    return shortlist.at(-1);
  }
}

/** Reset the page's state, and return a new server that handles `fetch` for the test `context`. */
export function installFakeServer(context) {
  const server = new FakeServer();
  const model = { aligned: false };
  resetWorkspace();
  Object.assign(galleryInfo, { name: "test", state: "1", version: "1", model, models: { sketch: model } });
  context.mock.method(globalThis, "fetch", (url, options) => server.handleFetch(url, options));
  return server;
}
