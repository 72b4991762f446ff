// A careless page: it shows the password back in every way that it can.
const password = document.getElementById("password");

document.getElementById("reveal").onclick = ({ target }) => {
  password.type = "text";
  document.getElementById("echo").textContent = `You typed ${password.value}`;
  target.textContent = `Hide ${password.value}`;
  document.title = password.value;
  console.error(password.value);
};
