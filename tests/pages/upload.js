document.getElementById("scripted").onclick = ({ target }) =>
  fetch("/payments", { method: "POST", body: new FormData(target.form) });
