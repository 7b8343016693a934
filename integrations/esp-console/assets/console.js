// Keeps a page up to date. Everything else works without a script.
const [live, stalled] = ['live', 'stalled'].map((id) => document.getElementById(id));
const view = () => document.getElementById('view');

async function refresh() {
  const response = await fetch(location.href, { redirect: 'error', signal: AbortSignal.timeout(45_000) });
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), 'text/html').getElementById('view');
  const stops = () => [...view().querySelectorAll('a, [tabindex]')];
  const focused = stops().indexOf(document.activeElement);
  view().replaceWith(fresh);
  stops()[focused]?.focus({ preventScroll: true });
}

async function keepFresh() {
  live.closest('p').hidden = false;
  while (view().dataset.refresh) {
    await new Promise((wake) => setTimeout(wake, view().dataset.refresh * 1000));
    if (!live.checked || document.hidden) continue;
    const trouble = await refresh().then(() => '', () => 'This page is out of date: the service does not answer, or your session has ended. Reload it.');
    if (stalled.textContent !== trouble) stalled.textContent = trouble;
  }
  live.parentElement.hidden = true;
  stalled.classList.add('finished');
  stalled.textContent = view().querySelector('h2')?.textContent ?? '';
}

keepFresh();
