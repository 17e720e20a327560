"""A harmless breach of Vulkan's rules, which shows whether the validation layers are listening."""

import ctypes

VIOLATION = "VUID-VkApplicationInfo-sType-sType"
_INSTANCE_CREATE_INFO = 1


def misuse_vulkan():
    """Creates and destroys an instance whose VkApplicationInfo has the wrong sType."""
    try:
        loader = ctypes.CDLL("libvulkan.so.1")
    except OSError:
        return
    # Both structures as 8-byte words: sType is the first, and pApplicationInfo the fourth of the create info.
    application = (ctypes.c_uint64 * 6)(_INSTANCE_CREATE_INFO)
    create_info = (ctypes.c_uint64 * 8)(_INSTANCE_CREATE_INFO, 0, 0, ctypes.addressof(application))
    instance = ctypes.c_void_p()
    if loader.vkCreateInstance(create_info, None, ctypes.byref(instance)) == 0:
        loader.vkDestroyInstance(instance, None)
