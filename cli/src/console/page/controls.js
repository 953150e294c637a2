// What the buttons do. Whatever cannot be undone is asked about first.

const TOKEN = new URLSearchParams(location.search).get("token");

async function request(path, options = {}) {
    const headers = {"Authorization": `Bearer ${TOKEN}`, "Content-Type": "application/json"};
    const response = await fetch(path, {...options, headers});
    if (!response.ok) throw new Error(await response.text());
    return response;
}

async function act(action) {
    try {
        return await (await request("act", {method: "POST", body: JSON.stringify(action)})).text();
    } finally {
        refresh();
    }
}

// With a `verb`, the dialog stays open until `perform`, given the fields' values, has succeeded.
function openDialog(title, {text = "", fields = {}, verb, perform}) {
    setText("dialog-title", title);
    setText("dialog-text", text);
    setText("refusal", "");
    setText("confirm", verb ?? "");
    byId("confirm").hidden = !verb;
    const inputs = Object.values(fields).map(
        value => Object.assign(element("input", ""), {value, required: true}));
    byId("fields").replaceChildren(
        ...Object.keys(fields).map((name, place) => element("label", "", name, inputs[place])));
    byId("form").onsubmit = async event => {
        event.preventDefault();
        byId("confirm").disabled = true;
        try {
            await perform(...inputs.map(input => input.value.trim()));
            byId("dialog").close();
        } catch (error) {
            setText("refusal", error.message);
        }
        byId("confirm").disabled = false;
    };
    byId("dialog").showModal();
}

const confirmed = (question, verb, action) =>
    openDialog(question, {verb, perform: () => act(action)});
const set = (target, option, value) => act({action: "set", target, options: [[option, value]]});

const commands = {
    choose: queue => choose(queue),
    read: (title, text) => openDialog(title, {text}),
    stack: async (queue, worker) => {
        const text = await act({action: "stack", queue, worker});
        openDialog(`Worker ${worker} of ${queue}, most recent call first`, {text});
    },
    kill: (queue, worker) => confirmed(
        `Kill worker ${worker} of ${queue}? Its job fails.`, "Kill",
        {action: "kill", queue, worker}),
    cancel: (id, force) => confirmed(
        `Cancel the ${force ? "running" : "waiting"} request ${id}?`, "Cancel it",
        {action: "cancel", id, force}),
    pause: queue => act({action: "pause", queue}),
    resume: queue => act({action: "resume", queue}),
    reload: queue => confirmed(
        `Give ${queue} its present code, one worker at a time?`, "Reload",
        {action: "reload", queue}),
    retry: ids => act({action: "retry", ids}),
    purge: ids => confirmed(
        `Purge ${ids ? `the request ${ids}` : "every stalled request"} for good?`, "Purge",
        {action: "purge", ids}),
    capacity: (queue, capacity) => openDialog(`The wait lists of ${queue}`, {
        fields: {"Capacity of each": capacity},
        verb: "Set",
        perform: value => set(queue, "capacity", value),
    }),
    options: target => openDialog(`An option of ${target ?? "the scheduler"}`, {
        fields: {Option: "", Value: ""},
        verb: "Set",
        perform: (option, value) => set(target, option, value),
    }),
    shutdown: () => openDialog("Shut the scheduler down?", {
        fields: {"Time to finish what it has accepted": "30s"},
        verb: "Shut down",
        perform: grace => act({action: "shutdown", grace}),
    }),
};

function bind(id, ...command) {
    byId(id).dataset.command = JSON.stringify(command);
}

document.addEventListener("click", async ({target}) => {
    const [command, ...values] =
        JSON.parse(target.closest("[data-command]")?.dataset.command ?? "[]");
    try {
        await commands[command]?.(...values);
    } catch (error) {
        openDialog("That did not work", {text: error.message});
    }
});

byId("close").onclick = () => byId("dialog").close();
bind("scheduler-options", "options", null);
bind("shutdown", "shutdown");
bind("all-queues", "choose", null);
bind("retry-all", "retry", null);
bind("purge-all", "purge", null);
