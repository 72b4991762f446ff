// Lets sendonce checkpoint and restore this page's state. See docs/appspace.md.

/**
 * @typedef {object} Effect
 * @property {string} id
 * @property {string} state
 * @property {string | null} outcome
 *
 * @typedef {object} App
 * @property {string} name Change it when the state's format changes, so that older checkpoints are refused.
 * @property {() => unknown} save Gives the state as JSON data, with no credentials. It may be async.
 * @property {(state: any) => unknown} load Replaces the state, and shows it. It may be async.
 * @property {(effect: Effect) => unknown} [onEffect] Hears how a staged effect stands, again after each restore.
 */

/** @param {App} app */
export function attach(app) {
  const sendonceApp = {
    name: () => app.name,
    save: async () => JSON.stringify((await app.save()) ?? null),
    /** @param {string} state */
    load: async (state) => void (await app.load(JSON.parse(state))),
    /** @param {Effect[]} effects */
    tell: async (effects) => {
      for (const effect of effects) await app.onEffect?.(effect);
    },
  };
  Object.assign(globalThis, { sendonceApp });
}
