// Work that repeats, without piling up and without running in a hidden tab.

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export async function visible() {
  while (document.hidden) {
    await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
  }
}

/**
 * Runs `task` now and then every `ms` until `signal` aborts, never two at once, so that an old
 * answer cannot overwrite a new one. Returns a function that asks for the next run at once.
 */
export function poll(task, ms, signal) {
  let wake;
  (async () => {
    while (!signal?.aborted) {
      const woken = new Promise((resolve) => (wake = resolve));
      await task();
      await Promise.race([woken, sleep(ms)]);
      await visible();
    }
  })();
  return () => wake();
}

/** Coalesces calls to `paint`, and rests longer after a slow one so that input stays smooth. */
export function throttle(paint) {
  let pending = false;
  let rest = 0;
  return async () => {
    if (pending) return;
    pending = true;
    await sleep(rest);
    await new Promise(requestAnimationFrame);
    pending = false;
    const start = performance.now();
    paint();
    rest = Math.max(30, 4 * (performance.now() - start));
  };
}
