// A plugin that needs the library of vendor.c.

#include <string.h>

#include <tymeac_plugin.h>

const char *vendor_name(void);

int ask_vendor(tymeac_job *job, void *user_data) {
    (void)user_data;
    return tymeac_job_reply(job, vendor_name(), strlen(vendor_name()));
}
