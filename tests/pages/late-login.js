// Draws its one button well after the page has loaded.
const button = document.createElement("button");
button.textContent = localStorage.token ? "Deploy" : "Sign in";
button.onclick = async () => {
  const answer = await fetch(localStorage.token ? "/flows" : "/token", { method: "POST" });
  localStorage.token ??= await answer.text();
};
setTimeout(() => document.body.append(button), 400);
