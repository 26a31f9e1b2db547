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
        refusal = `${path} could not be copied. Is it open in another program?`;
      }
    }
  }

  await Promise.all([sendInTurn(), sendInTurn(), sendInTurn(), sendInTurn()]);
  status.textContent = "";
  emitEvent("brought", { parameter, upload, refusal });
}

// Browsers allow the clipboard only during a click, so this cannot wait for the server.
async function copyCommand() {
  await navigator.clipboard.writeText(document.querySelector(".command code").textContent);
  Quasar.Notify.create({ message: "Copied.", timeout: 1000 });
}

function showResults() {
  requestAnimationFrame(() => document.querySelector(".results").scrollIntoView());
}

function sayGoodbye(message) {
  window.socket.off();
  window.socket.disconnect();
  document.body.replaceChildren(Object.assign(document.createElement("h1"), { textContent: message }));
}
