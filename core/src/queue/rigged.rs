//! A queue whose crew the fuzzer makes, and so can reach into.

use super::*;

impl Queue {
    pub fn rigged<C: Crew + 'static>(
        settings: Arc<Settings>,
        commons: Arc<Commons>,
        make_crew: impl FnOnce(Arc<dyn Source>) -> Arc<C>,
    ) -> (Arc<Self>, Arc<C>) {
        let services = commons.services.clone();
        let workload = Workload::new("rigged", settings, commons);
        let made = make_crew(workload.clone());
        let crew: Arc<dyn Crew> = made.clone();
        workload.introduce(&crew);
        let queue = Self {
            workload,
            crew,
            services,
            is_isolated: true,
            takes_only_bytes: false,
            is_remote: false,
            is_reloading: Default::default(),
        };
        (Arc::new(queue), made)
    }
}
