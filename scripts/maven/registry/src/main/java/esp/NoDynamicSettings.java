package esp;

import io.apicurio.common.apps.config.DynamicConfigPropertyList;
import java.util.ArrayList;
import javax.enterprise.context.ApplicationScoped;
import javax.enterprise.inject.Produces;

/** Supplies the one bean of the excluded config-index: the settings that can change at run time. */
@ApplicationScoped
public class NoDynamicSettings {
    @Produces
    @ApplicationScoped
    DynamicConfigPropertyList settings() {
        return new DynamicConfigPropertyList(new ArrayList<>());
    }
}
