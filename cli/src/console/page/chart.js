// Line charts of the last minutes.

const WINDOW = 300;
const AXIS_WIDTH = 50;

function shape(tag, attributes, text = "") {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, value));
    made.textContent = text;
    return made;
}

// The least round number that is not below `value`, and whose half is round too.
function roundedUp(value) {
    const power = 10 ** Math.floor(Math.log10(value));
    return power * [1, 2, 4, 6, 8, 10].find(step => step * power >= value * 0.999);
}

// `lines` are [name, colour, field], and each of `points` has a time and those fields, or null.
function drawChart(figure, lines, points, format, leastTop) {
    const svg = figure.querySelector("svg") ?? figure.appendChild(shape("svg", {role: "img"}));
    const [width, bottom] = [svg.clientWidth, svg.clientHeight - 16];
    const now = points.at(-1)?.time ?? 0;
    const shown =
        [30, 60, 120].find(seconds => !points.length || now - points[0].time <= seconds) ?? WINDOW;
    const top = roundedUp(
        Math.max(leastTop, ...lines.flatMap(([, , field]) => points.map(it => it[field]))));
    const x = time => width - (now - time) / shown * (width - AXIS_WIDTH);
    const y = value => bottom - value / top * (bottom - 6);

    const grid = [0, top / 2, top].flatMap(
        value =>
            [shape("line", {x1: AXIS_WIDTH, x2: width, y1: y(value), y2: y(value)}),
             shape(
                 "text", {x: AXIS_WIDTH - 6, y: y(value) + 4, "text-anchor": "end"},
                 value ? format(value) : 0),
    ]);
    const times = [
        shape("text", {x: AXIS_WIDTH, y: bottom + 15}, `${span(shown)} ago`),
        shape("text", {x: width, y: bottom + 15, "text-anchor": "end"}, "now"),
    ];
    const paths = lines.toReversed().map(([, colour, field]) => {
        const step = (it, place) => {
            const verb = (points[place - 1]?.[field] ?? null) === null ? "M" : "L";
            return it[field] === null ?
                "" :
                `${verb}${x(it.time).toFixed(1)} ${y(it[field]).toFixed(1)}h0`;
        };
        return shape("path", {class: colour, d: points.map(step).join("")});
    });
    svg.replaceChildren(...grid, ...times, ...paths);

    const legend = element("div", "legend", ...lines.map(([name, colour, field]) => {
        const value = points.at(-1)?.[field] ?? null;
        return element(
            "span", colour, `${name} `, element("b", "", value === null ? "–" : format(value)));
    }));
    figure.querySelector(".legend")?.remove();
    svg.before(legend);
    svg.ariaLabel = legend.textContent;
}
