//! `tymeac_plugin.h`: for each function of the table, a field and a wrapper that takes its name.

use tymeac_ffi::TABLE_NAMES;

/// `main_header` is the text of `tymeac.h`, which has the signatures.
pub fn header(main_header: &str) -> Result<String, String> {
    let code =
        main_header.lines().filter(|line| !line.starts_with(['/', '#']) && !line.starts_with(" *"));
    let code = code.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ");
    let (mut fields, mut functions) = (String::new(), String::new());
    for name in TABLE_NAMES {
        let (before, after) = code.split_once(&format!("{name}(")).ok_or(format!("no {name}"))?;
        let result = before.rsplit([';', '{']).next().unwrap_or_default().trim_start();
        let parameters = after.split(')').next().unwrap_or_default();
        let field = name.trim_start_matches("tymeac_");
        fields += &format!("  __typeof__({name}) *{field}_;\n");
        functions += &wrapper(field, result, parameters);
    }
    Ok(include_str!("tymeac_plugin.txt")
        .replace("@FIELDS@", &fields)
        .replace("@FUNCTIONS@", &functions))
}

fn wrapper(field: &str, result: &str, parameters: &str) -> String {
    let names = parameters.split(',').filter_map(|parameter| parameter.rsplit([' ', '*']).next());
    let arguments = names.filter(|name| *name != "void").collect::<Vec<_>>().join(", ");
    let job = if field.starts_with("job_") { "job" } else { "NULL" };
    let call = format!("table->{field}_({arguments})");
    let ending = match result.trim() {
        "void" => format!("if (table) {call};"),
        "tymeac_status" => format!("return table ? {call} : TYMEAC_INVALID;"),
        "const char *" => format!("return table ? {call} : \"\";"),
        "tymeac_bytes" => {
            format!("tymeac_bytes none = {{NULL, 0}};\n  return table ? {call} : none;")
        }
        "tymeac_id" => format!("tymeac_id none = {{{{0}}}};\n  return table ? {call} : none;"),
        pointer if pointer.ends_with('*') => format!("return table ? {call} : NULL;"),
        _ => format!("return table ? {call} : 0;"),
    };
    format!(
        "\nstatic inline {result}tymeac_plugin_{field}({parameters}) {{\n  \
         TYMEAC_PLUGIN_FIND({job}, {field}_);\n  {ending}\n}}\n\
         #define tymeac_{field} tymeac_plugin_{field}\n"
    )
}
