// The browser keeps this password, and offers it unasked to the rest of the site.
const asking = new XMLHttpRequest();
asking.open("GET", "/private", false, "ana", "letmein");
asking.send();
