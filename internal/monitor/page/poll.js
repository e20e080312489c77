const refreshMs = 1000;
const silenceMs = 3000;
// A slow answer is still shown, long after the page has called the process silent.
const giveUpMs = 10000;

// fetchView returns null for anything but a view. A proxy's error may be JSON, with status 200.
async function fetchView(url, signal) {
  try {
    const response = await fetch(url, { signal });
    const body = response.ok ? await response.json() : null;
    return body?.kind === "dedup-status" ? body : null;
  } catch {
    return null;
  }
}

// poll calls onView with each answer. After silenceMs without one, it calls onSilence with
// the time of the last, or null. It returns a function that asks again at once.
export function poll(urlOf, onView, onSilence) {
  let silence = setTimeout(onSilence, silenceMs, null);
  let next, request;
  async function ask() {
    clearTimeout(next);
    request?.abort();
    const own = (request = new AbortController());
    const giveUp = setTimeout(() => own.abort(), giveUpMs);
    const view = await fetchView(urlOf(), own.signal);
    clearTimeout(giveUp);
    if (own !== request) return;
    next = setTimeout(ask, refreshMs);
    if (!view) return;
    clearTimeout(silence);
    silence = setTimeout(onSilence, silenceMs, new Date());
    onView(view);
  }
  ask();
  return ask;
}
