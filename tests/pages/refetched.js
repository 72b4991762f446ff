// Each choice replaces the other fields with empty ones from the server.
document.querySelector("select").onchange = async () => {
  document.querySelector("button").disabled = true;
  document.getElementById("fields").innerHTML = await (await fetch("/fields")).text();
  document.querySelector("button").disabled = false;
};
