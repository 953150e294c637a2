// Values as words, and words as elements. Nothing here or elsewhere parses text as HTML.

const byId = id => document.getElementById(id);

// Control characters, and those that would reorder the text around them, are spelt out.
function plain(text) {
    const spell = it => "\\u{" + it.codePointAt(0).toString(16) + "}";
    return String(text).replace(/[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, spell);
}

function element(tag, className, ...children) {
    const made = Object.assign(document.createElement(tag), {className});
    made.append(...children.map(child => child instanceof Node ? child : plain(child)));
    return made;
}

// Leaves what has not changed, and so a selection in it.
function setText(id, text) {
    if (byId(id).textContent !== plain(text)) byId(id).textContent = plain(text);
}

const count = number => Math.round(number).toLocaleString("en");
const brief =
    new Intl.NumberFormat("en", {notation: "compact", maximumSignificantDigits: 3}).format;

function span(seconds) {
    if (seconds === null || seconds === undefined) return "–";
    const units = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1], ["ms", 1e-3], ["µs", 1e-6]];
    const [unit, size] = units.find(([, size]) => seconds >= size) ?? units.at(-1);
    return `${Number((seconds / size).toPrecision(3))} ${unit}`;
}

const spread = times => times ? `${span(times.p50)} / ${span(times.p99)}` : "–";
