const byId = (id) => document.getElementById(id);
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// What a tab remembers of its place. A browser that forbids it only loses the place.
function recalled(name) {
  try {
    return JSON.parse(sessionStorage.getItem(name)) ?? {};
  } catch {
    return {};
  }
}

function remember(name, content) {
  try {
    sessionStorage.setItem(name, JSON.stringify(content));
  } catch {
    // See above.
  }
}
