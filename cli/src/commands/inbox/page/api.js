// Calls to the inbox. The session's token lasts as long as the tab.

const TOKEN = "token";

export const isSignedIn = () => sessionStorage.getItem(TOKEN) !== null;

/** @param {{token: string}} session */
export const keepSession = ({ token }) => sessionStorage.setItem(TOKEN, token);

export const dropSession = () => sessionStorage.removeItem(TOKEN);

/** Loading the page again leaves nothing of the session on it. */
export function leave() {
  dropSession();
  location.reload();
}

/** @param {{message: string, hint: string}} error */
export const describe = ({ message, hint }) => `${message}. ${hint}`;

/**
 * @param {string} name
 * @param {unknown} params
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export async function call(name, params, signal) {
  const headers = new Headers({ "content-type": "application/json" });
  if (isSignedIn()) headers.set("authorization", `Bearer ${sessionStorage.getItem(TOKEN)}`);
  const asked = fetch(`api/${name}`, { method: "POST", headers, body: JSON.stringify(params), signal });
  const [response, answer] = await asked
    .then(async (response) => /** @type {const} */ ([response, await response.json()]))
    .catch(() => Promise.reject(new Error("The inbox cannot be reached. Check the list before you try again.")));
  if (response.status === 401) leave();
  if (response.ok) return answer;
  throw new Error(describe(answer.error));
}
