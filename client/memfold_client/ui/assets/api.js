// Calls the daemon through the page's server. Requests and results are the messages of api.proto.

const token = new URLSearchParams(location.search).get("token");

const OUTAGES = {
  UNAVAILABLE: "The daemon is not answering. If it was stopped, run “memfold daemon start”.",
  NO_SERVER: "The page has lost its server. Run “memfold ui” again, and open the address that it prints.",
  UNAUTHENTICATED: "This address is from an earlier run of “memfold ui”. Open the one that it printed last.",
};

class CallError extends Error {
  constructor({ code, message }) {
    super(OUTAGES[code] ?? message);
    this.code = code;
  }
}

async function post(path, body, signal, read) {
  try {
    const response = await fetch(path, { method: "POST", headers: { Authorization: `Bearer ${token}` }, body, signal });
    if (!response.ok) throw new CallError((await response.json()).error);
    const answer = await read(response);
    signal?.throwIfAborted();
    return answer;
  } catch (error) {
    throw error instanceof CallError || signal?.aborted ? error : new CallError({ code: "NO_SERVER" });
  }
}

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    for (const line of lines) yield JSON.parse(line);
  }
}

export function call(method, request = {}, { signal, progress } = {}) {
  return post(`/page/call/${method}`, JSON.stringify(request), signal, async (response) => {
    let result;
    let clusters = [];
    for await (const event of events(response)) {
      if (event.error) throw new CallError(event.error);
      if (event.progress) progress?.(event.progress);
      if (event.clusters) clusters = clusters.concat(event.clusters.clusters);
      result = event.result ?? result;
    }
    if (!result) throw new CallError({ code: "NO_SERVER" });
    return clusters.length ? { ...result, clusters: clusters.concat(result.clusters) } : result;
  });
}

export const markdownTree = (text, signal) =>
  post("/page/markdown", text, signal, async (response) => (await response.json()).nodes);
