// Lets the user choose files or a folder, and copies them to the app. NiceGUI's own upload would
// drop the names of the folders, which are the classes.
function bring(page, parameter, kind) {
  const input = document.createElement("input");
  input.type = "file";
  if (kind) input[kind] = true;
  input.onchange = () => input.files.length && copy(page, parameter, [...input.files]);
  input.click();
}

async function copy(page, parameter, files) {
  const status = document.querySelector(".copying");
  const upload = Date.now();
  const waiting = [...files];
  let refusal = "";

  async function sendInTurn() {
    while (waiting.length && !refusal) {
      status.textContent = `Copying ${files.length - waiting.length + 1} of ${files.length}…`;
      const file = waiting.shift();
      const path = file.webkitRelativePath || file.name;
      const query = new URLSearchParams({ path, of: files.length });
      try {
        const answer = await fetch(`/${page}/uploads/${upload}?${query}`, { method: "PUT", body: file });
        if (!answer.ok) refusal = await answer.text();
      } catch {
        refusal = `${path} was not copied, so none of these files were taken. Choose them again.`;
      }
    }
  }

  // Leaving the page would break the copying off, so the browser asks first.
  window.onbeforeunload = (event) => event.preventDefault();
  await Promise.all([sendInTurn(), sendInTurn(), sendInTurn(), sendInTurn()]);
  window.onbeforeunload = null;
  status.textContent = "";
  emitEvent("brought", { parameter, upload, refusal });
}

// Browsers allow the clipboard only during a click, so this cannot wait for the server.
async function copyCommand() {
  await navigator.clipboard.writeText(document.querySelector(".command code").textContent);
  Quasar.Notify.create({ message: "Copied.", timeout: 1000 });
}

function goTo(selector) {
  requestAnimationFrame(() => {
    const place = document.querySelector(selector);
    place.tabIndex = -1;
    place.focus({ preventScroll: true });
    place.scrollIntoView();
  });
}

// A button may vanish once it is pressed. The keyboard then goes on from the start of that step.
let focused, step;
addEventListener("focusin", (event) => ([focused, step] = [event.target, event.target.closest("section")]));
new MutationObserver(() => {
  if (step && !focused.offsetParent) {
    step.tabIndex = -1;
    step.focus({ preventScroll: true });
  }
}).observe(document, { subtree: true, childList: true, attributeFilter: ["class"] });

function sayGoodbye(message) {
  window.socket.off();
  window.socket.disconnect();
  document.body.replaceChildren(Object.assign(document.createElement("h1"), { textContent: message }));
}
